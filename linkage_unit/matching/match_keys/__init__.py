"""Linking by match keys: `linking` makes the links, less the `relatives`, at the threshold from `cutting`."""
