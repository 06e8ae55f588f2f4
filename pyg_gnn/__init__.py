"""Fast graph networks for purchase prediction and node classification."""
