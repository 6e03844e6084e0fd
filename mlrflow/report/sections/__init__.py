"""The blocks of each section. A section's builder yields nothing if its step did not run."""
