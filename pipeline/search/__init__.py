"""The query language, and the one engine that runs it."""
