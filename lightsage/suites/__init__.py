"""Evaluates an agent that lives in an application, which publishes its own suites."""
