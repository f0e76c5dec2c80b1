"""Threads and event loops: where users' functions run, and how a caller waits for them."""
