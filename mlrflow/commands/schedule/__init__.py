"""`schedule`: text for a scheduler that the machine already has. mlrflow runs no daemon."""
