"""Format 2: indexes for large stores."""

SCRIPT = """
"""
