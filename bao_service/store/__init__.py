"""Job folders: the only state of a job, safe against a crash at any moment."""
