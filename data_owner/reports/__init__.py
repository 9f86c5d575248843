"""The reports that an owner makes on its own side: on a file, and on its links. docs/guide.md describes them."""
