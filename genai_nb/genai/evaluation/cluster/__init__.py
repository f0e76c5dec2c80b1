"""Runs an evaluation's calls on a Dask cluster.

Each worker process runs one `agent`, which takes batches of rows over a `line` and answers them with an engine of its
own. The caller keeps a `seat` for each, and its `desk` holds all that must exist only once: the store, the judge cache,
the budget and each provider's limit.
"""
