"""From flags, files and what is saved to one request."""
