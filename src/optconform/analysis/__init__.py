"""What a port did, and what that means: trials, comparison, diagnosis and results, in NumPy."""
