"""How results read, in a terminal, as JSON and as a page. It analyses and runs nothing."""
