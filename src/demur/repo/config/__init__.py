"""The policy: where it is read from, and whom it is trusted from."""
