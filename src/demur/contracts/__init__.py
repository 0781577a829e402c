"""What a change must do: reading a contract, the evidence for its criteria, and the agency profile."""
