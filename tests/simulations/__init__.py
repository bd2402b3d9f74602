"""Seeded simulations of what error bars promise. `python -m tests.simulations` runs the full ones."""
