"""What the fusion is told about each word, besides the models' own states."""
