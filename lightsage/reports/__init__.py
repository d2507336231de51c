"""What a run's results add up to."""
