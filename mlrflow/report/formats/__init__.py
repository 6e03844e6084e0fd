"""Pages and tables as files."""
