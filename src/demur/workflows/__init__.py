"""What is built on reviews: the build from a ticket to a branch, and the retrospective."""
