"""Experiments and runs: where traces and results are filed."""
