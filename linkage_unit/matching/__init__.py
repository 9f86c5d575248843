"""From encoded files to links (`pipeline`) or to person keys (`clusters`). Arrays in and out: no HTTP, no storage."""
