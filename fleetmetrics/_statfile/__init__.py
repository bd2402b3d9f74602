"""Stat files, as docs/stat-files.md specifies them. This layer knows arrays and specs, and never metrics."""
