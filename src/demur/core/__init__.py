"""Values and pure rules: what the stages pass to each other, and every judgement that demur makes itself."""
