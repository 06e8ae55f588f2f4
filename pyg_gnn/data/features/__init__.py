"""Any table's columns to numbers that a network can read."""
