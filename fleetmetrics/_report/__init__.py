"""Figures as a table, JSON, CSV or a page. Names and keys are users' text, and stay text in each."""
