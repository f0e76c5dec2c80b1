"""Holds scorers to human labels: how well they agree, and what a mean becomes once it is corrected."""
