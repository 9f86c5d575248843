"""The demo, data generators, scoring and benchmarks."""

PLOT_METADATA = {"Software": "Pivotlink"}  # by which a command knows its own earlier plot, and may replace it
