"""Passes over row blocks, on threads or Dask, and the array kernels of least squares."""
