"""Quantities of interest as functions of a model's coefficients, each with its Jacobian for the delta method."""
