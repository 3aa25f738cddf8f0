"""What users read: progress while a job runs, and the summary and figures of a job folder."""
