"""Searching by hash tables: sampled bits for a wanted recall, or a cover that misses nothing, and their join."""
