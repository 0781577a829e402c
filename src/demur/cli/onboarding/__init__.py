"""The first five minutes: a policy for this stack, a diagnosis, and a demonstration."""
