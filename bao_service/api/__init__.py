"""The HTTP service: a queue of jobs, its API and its web page."""
