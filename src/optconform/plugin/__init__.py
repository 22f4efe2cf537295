"""The suite under pytest: hooks and options, the workers' side and the controller's."""
