"""The life of a run, for any task."""
