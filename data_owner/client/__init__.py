"""The owner's only way to the network: `address` is checked, `transport` retries, `routes` names the calls."""
