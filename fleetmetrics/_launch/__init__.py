"""Which peers this process has, how it starts MPI to join them, and how it leaves them."""
