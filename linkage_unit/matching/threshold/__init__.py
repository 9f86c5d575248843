"""Deciding which pairs are matches: the threshold, given in the terms or estimated from the filters."""
