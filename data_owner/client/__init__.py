"""The owner's only way to the network: the `address`, a `transport` that retries, the `routes` and their `replies`."""
