"""The package of each task, by the name of its command. This imports none of them."""

PACKAGES = {"sessions": "sessions", "next": "next_item", "nodes": "nodes"}
