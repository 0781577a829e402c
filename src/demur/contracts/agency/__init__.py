"""The agency profile: an engagement's folder, checked against the work and against the case's records."""
