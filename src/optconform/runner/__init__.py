"""The middle stages: plan the cases of each check, and run each one to its ending."""
