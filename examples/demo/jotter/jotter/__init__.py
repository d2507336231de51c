"""The product that the demo tests. Its README names a flag that does not exist."""
