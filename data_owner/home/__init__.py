"""An owner's home: the `folder` that holds one project's `state` and tables, so that any command can be run again.

A `passphrase` encrypts all of it.
"""
