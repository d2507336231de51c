"""Where attempts got stuck, and what to fix first."""
