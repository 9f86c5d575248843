"""Terms and outcomes in plain words. The commands, the page and the reports all say them alike."""
