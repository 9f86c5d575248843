"""The demo: a real linkage unit and two real owners link two files of invented people."""
