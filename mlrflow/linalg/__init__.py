"""Kernels on arrays, which know nothing of tables or formulas."""
