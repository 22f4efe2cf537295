"""`optconform compare`: whether two optimizers take the same steps, and what would make them."""
