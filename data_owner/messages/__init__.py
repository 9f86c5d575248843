"""All that an owner is told: errors and notes with their remedies, and the terms and outcomes in words."""
