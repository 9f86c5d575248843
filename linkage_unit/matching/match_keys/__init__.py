"""Linking by match keys: from the slots that people share, `cutting` finds the threshold and `linking` the links."""
