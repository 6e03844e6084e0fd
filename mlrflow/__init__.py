"""Multiple linear regression pipelines."""
