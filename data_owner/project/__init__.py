"""An owner's part in a project: its home, its keys, the client, its submissions and its results."""


# An owner's home: the `folder` that holds one project's `state` and tables, so that any command can be run again.
#
# A `passphrase` encrypts all of it.


# The owner's only way to the network: the `address`, a `transport` that retries, and the `replies`.
#
# `proxies` chooses the way to the address, and `trust` says whose certificates count there. The `routes` are those of a
# project of pairs, and `studies` has those of a study.
