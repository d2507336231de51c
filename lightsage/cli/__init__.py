"""Commands that parse, call one operation and render."""
