"""What `demur doctor` examines, and what its `--fix` mends."""
