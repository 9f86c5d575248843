"""Background work: matching under a lease, and forgetting what has expired."""
