"""What metrics hold: a tree of fields, each of which knows how to copy, clear, export and merge itself."""
