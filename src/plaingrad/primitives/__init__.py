"""The operations of the graph, each with its rules."""
