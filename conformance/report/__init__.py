"""How results read. Private."""
