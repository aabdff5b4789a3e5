"""From labelled answers to a bundle."""
