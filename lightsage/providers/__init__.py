"""Model providers: their wire formats, and the gateway that keeps their keys."""
