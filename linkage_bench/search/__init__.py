"""Search benchmarks: the methods that the pivot index is compared with, and the experiments that compare them."""
