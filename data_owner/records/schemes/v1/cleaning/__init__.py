"""From cells as people write them to the values that are encoded. docs/spec/cleaning.md is the specification."""
