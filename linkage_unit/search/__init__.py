"""Finding the pairs that are worth scoring: the pivot index, LSH and the join on tags, with their kernels."""
