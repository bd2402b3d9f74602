"""Runs: folders of figures by step, which one process appends to while others read."""
