"""The files that an owner is left with: private, whole, and safe to open in a spreadsheet."""
