"""`make bench`: each contender is checked to give the same answer, and then all are timed in turn."""
