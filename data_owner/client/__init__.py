"""The owner's only way to the network: the `address`, a `transport` that retries, and the `replies`.

`proxies` chooses the way to the address, and `trust` says whose certificates count there. The `routes` are those of a
project of pairs, and `studies` has those of a study.
"""
