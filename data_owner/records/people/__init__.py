"""From rows to people: `grouping` by the person column, wary of `strangers`, and a choice of each one's `variants`."""
