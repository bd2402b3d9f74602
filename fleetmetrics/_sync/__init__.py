"""Reduces numbers and states across the ranks of a link. It knows states, and never metrics."""
