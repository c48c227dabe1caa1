"""The formats of ksharp's own topics, each with a schema number of its own."""
