"""Read the files in which users write a contract."""
