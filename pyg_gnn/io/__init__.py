"""Tables in any format to checked columns, and back. It knows no clicks and no graphs."""
