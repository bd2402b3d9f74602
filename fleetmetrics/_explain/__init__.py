"""Finds the segments in which a figure is bad, and those that moved it."""
