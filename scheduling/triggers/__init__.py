"""Answers to "when next?". Nothing here imports Django."""
