"""Whole-process timings of mlrflow beside its peers. See docs/performance.md."""
