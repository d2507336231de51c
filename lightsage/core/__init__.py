"""Settings, errors, logging and masking."""
