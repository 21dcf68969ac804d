"""The graph that every layer reads and writes."""
