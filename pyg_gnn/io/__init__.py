"""Files to validated tables, and results to files."""
