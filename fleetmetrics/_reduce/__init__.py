"""Makes numbers and stores global across the ranks of a link. It knows stores, and never metrics."""
