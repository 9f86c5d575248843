"""What the parties agree on: schema, terms, messages, wire format and errors. No I/O and no secrets."""
