"""The scans: checks that read a change and run nothing. `every.py` is the entry point."""
