"""From stored evidence to verdicts."""
