"""Format 2: registered scorers, their progress and their alerts."""

SCRIPT = """
"""
