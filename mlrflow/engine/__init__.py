"""Passes over blocks of rows, on threads or Dask, and the summaries that they merge."""
