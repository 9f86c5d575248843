"""What the parties agree on: schema, terms, messages, wire format, errors and the levelling of text. No secrets."""
