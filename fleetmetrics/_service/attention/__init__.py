"""What needs attention in a run: figures that became worse or NaN, and slices that lost their rows."""
