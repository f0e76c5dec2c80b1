"""Runs an app and its scorers over rows of data, and reads the result."""
