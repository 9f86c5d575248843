"""The secrets and their arithmetic: the `invitation`, the key `exchange`, and the `refs`."""
