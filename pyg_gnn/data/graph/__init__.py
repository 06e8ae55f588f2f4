"""A graph with labelled nodes, from tables, citation files or a PyG `Data`."""
