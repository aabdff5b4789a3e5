"""From features to scores, spans and evidence."""
