"""Format 2: what was imported from where."""

SCRIPT = """
"""
