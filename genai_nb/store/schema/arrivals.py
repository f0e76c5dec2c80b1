"""Format 2: what is kept of spans and feedback that arrive from other processes."""

SCRIPT = """
"""
