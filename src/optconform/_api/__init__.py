"""The functions that `optconform` offers to Python. They run in their caller's process."""
