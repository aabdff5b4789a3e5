"""What the console's live view shows."""
