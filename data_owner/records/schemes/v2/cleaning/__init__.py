"""Raw cells to cleaned records. A `survey` of the file sets the rules for `cells`, and then `placeholders` go."""
