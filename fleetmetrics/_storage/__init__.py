"""Where the numbers are kept: four kinds of accumulator, the stores that hold them, and how they change."""
