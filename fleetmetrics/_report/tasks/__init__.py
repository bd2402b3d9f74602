"""What the users of each task expect of a report, on one model or on two."""
