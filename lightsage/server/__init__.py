"""The API and the web pages. They hold no logic: each route calls the service."""
