"""Where worker processes run. An executor only starts, polls and stops them."""
