"""The demo, data generators, scoring and benchmarks."""
