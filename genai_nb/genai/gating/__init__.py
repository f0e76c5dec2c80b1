"""Decides whether a run may ship: baselines kept as files, the checks, and the reports that CI reads."""
