"""A shop's log: from tables of events to sessions, their graphs and their prefixes."""
