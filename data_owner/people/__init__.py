"""From rows to people: `grouping` by the person column, checked by `sketches`, and a choice of their `variants`."""
