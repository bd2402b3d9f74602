"""What `fleet` and the command line do with metrics: one kind of call a file."""
