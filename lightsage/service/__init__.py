"""Every operation, once: models in, models out."""
