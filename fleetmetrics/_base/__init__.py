"""What every layer uses: errors, type names, signals and specs."""
