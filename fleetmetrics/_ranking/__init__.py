"""Figures that need every row: each rank sorts its share of an exchange, and only sums are reduced."""
