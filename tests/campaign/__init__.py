"""Seeded random schedules of fleet calls on real ranks, each with one fault. See `python -m tests.campaign -h`."""
