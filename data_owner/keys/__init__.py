"""The secrets and their arithmetic: the `invitation`, the key `exchange`, a `study`'s key, and the `refs`."""
