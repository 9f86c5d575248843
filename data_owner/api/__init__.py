"""The public functions, one for each command. `data_owner` exports them, and every face calls them."""
