"""Attacks on match keys. `owners` send generated people, `view` is what the unit sees, and `matrix` keeps score."""
