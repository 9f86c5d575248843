"""From a table's columns to the schema's fields: finding, joining, splitting and recoding them."""
