"""Users' data by subject: a log of clicks, a graph, any table's features, and splits."""
