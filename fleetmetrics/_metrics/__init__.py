"""The metrics. They turn batches into state and state into figures, and never communicate."""
