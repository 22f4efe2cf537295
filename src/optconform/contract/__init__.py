"""What a port tells the suite about itself. Only `optconform.Implementation` is public."""
