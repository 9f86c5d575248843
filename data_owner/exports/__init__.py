"""What leaves an owner after linkage: an export for a recipient, and a receipt for a data protection officer."""
