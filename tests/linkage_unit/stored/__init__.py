"""Stores as past releases left them. Each must open for ever, so add an archive when a format changes, and edit none.

An archive has the data folder, with SQLite's file in it or PostgreSQL's dump beside it, and the tokens and records that
a test needs to carry on. To add one for each database, run:  .ci/run .venv/bin/python -m tests.linkage_unit.stored NAME
"""
