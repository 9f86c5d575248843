"""The linkage unit: it receives filters, matches them, and tells each owner its pairs. Its interface is REST."""
