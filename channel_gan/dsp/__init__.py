"""Signal processing and statistics in NumPy and SciPy, shared by alignment, learning and evaluation."""
