"""Cleaned records to keyed Bloom filters: each field's `shares`, the `short_forms` of names, and the `encoder`."""
