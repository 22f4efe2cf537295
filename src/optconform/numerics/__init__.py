"""Compare recordings with a formula or with each other. This is NumPy alone, and runs nothing."""
