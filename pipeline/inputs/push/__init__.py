"""Records that clients send over HTTP: a module for each protocol."""
