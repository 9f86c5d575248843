"""An owner's part in a study: the `roster` of rows that it has sent, and the `steps` that keep the unit in line."""
