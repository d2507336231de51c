"""A run in other tools' formats. Each yields its output in pieces, so memory stays flat."""
