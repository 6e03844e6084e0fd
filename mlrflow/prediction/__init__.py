"""From a model's equation to predictions in the outcome's own units, and the stored form of all that this takes."""
