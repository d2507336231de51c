"""A self-hosted runner for coding-agent evals."""

__version__ = "0.1.0"
