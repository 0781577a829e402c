"""Evidence that a contract's criteria hold."""
