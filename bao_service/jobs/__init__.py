"""One runner for each kind of job, and the one loop that samples, checkpoints and resumes."""
