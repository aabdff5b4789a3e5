"""A bundle's accuracy on labelled answers."""
