"""The built-in metrics, one family a file. They are definitions only, written as users write theirs."""
