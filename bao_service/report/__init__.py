"""What users read: progress while a job runs, and the summary of a job folder."""
