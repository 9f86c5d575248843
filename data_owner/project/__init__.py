"""An owner's part in a project: its home, its keys, the client, its submissions and its results.

Start at `steps.py`, which is the course of `link` and `withdraw`.
"""
