"""Figures. Each function describes one; `canvas` draws it in whichever format is wanted."""
