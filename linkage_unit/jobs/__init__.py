"""Background work: matching under a lease, and forgetting what has expired.

A run is the matching that a project asks for, and is stored. A job is one server's attempt at a run.
"""
