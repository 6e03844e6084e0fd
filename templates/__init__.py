"""The built-in report templates, installed as mlrflow.templates."""
