"""The generators, on arrays. Each takes a level of difficulty and a source of randomness."""
