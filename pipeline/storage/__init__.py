"""Keeps records: the newest as table rows, and all of them in segments."""
