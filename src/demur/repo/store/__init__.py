"""Case folders, their event logs, and the job cache."""
