"""Time an optimizer step beside stock Adam, and say where a difference comes from."""
