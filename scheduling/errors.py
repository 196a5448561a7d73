class Conflict(Exception):
    """The action does not fit the state that its subject is in."""
