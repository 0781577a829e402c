"""What a new user needs: a first policy, a diagnosis of their setup, and a demonstration."""
