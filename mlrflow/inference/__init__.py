"""Estimates, intervals and tests, under each kind of standard error."""
