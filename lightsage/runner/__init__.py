"""Plan, prepare, attempt, worker."""
