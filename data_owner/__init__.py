"""The data owner: the only part of Pivotlink that sees records or keys."""
