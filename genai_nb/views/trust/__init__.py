"""The views that hold a scorer to human labels."""
