"""The exact search: indexes over the left filters that find every pair at or above a threshold."""
