"""Files of predictions, streamed in blocks. pyarrow does the parsing, and is imported only from here."""
