"""Sources as passages, and the search over them."""
