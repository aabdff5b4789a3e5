"""What a program can read from text: terms, values, language and claims."""
