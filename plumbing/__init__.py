"""What every party needs from the operating system. It knows nothing of records, keys or projects."""
