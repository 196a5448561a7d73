"""Logs. Data flows one way: inputs -> parsing -> storage <- search."""
