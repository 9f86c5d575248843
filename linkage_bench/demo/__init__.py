"""The demos: a real linkage unit and real owners link files of invented people."""
