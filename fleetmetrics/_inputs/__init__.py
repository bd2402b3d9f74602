"""Turns what users pass into checked columns."""
