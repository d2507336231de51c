"""The types that cross every boundary. No I/O."""
