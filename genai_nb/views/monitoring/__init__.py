"""The Monitoring tab: production traffic and its scores over time."""
