"""The approximate search, by locality-sensitive hashing: design the tables for a wanted recall, then join them."""
