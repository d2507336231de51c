"""Sandboxes, the engine that starts them and the images they start from."""
