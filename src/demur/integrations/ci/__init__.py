"""`demur ci`, which reviews a pull request in a CI job, and the workflow file that starts it."""
