"""Compare two recipes over a whole run, and say in their users' terms what differs."""
