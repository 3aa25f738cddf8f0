"""The schema of job files. Imports neither Numba nor NumPy, so checking a job is instant."""
