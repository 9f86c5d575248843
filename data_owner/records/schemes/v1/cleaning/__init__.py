"""From cells as people write them to the values that are encoded. docs/files.md is the specification."""
