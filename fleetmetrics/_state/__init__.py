"""Stores: the numbers that metrics keep, each with a leading axis of slots. They know no metrics."""
