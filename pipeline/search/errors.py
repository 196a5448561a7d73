class InvalidSearch(ValueError):
    """The search cannot be understood. `parameter` names the part at fault, as the API does."""

    def __init__(self, parameter: str, message: str) -> None:
        super().__init__(message)
        self.parameter = parameter


class QueryError(InvalidSearch):
    """A fault at one place in a query."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__("q", f"At character {position + 1}: {problem}")
        self.position = position

    def pointing_into(self, query: str) -> str:
        """The message, then the query with a caret under the place."""
        start = max(0, self.position - 60)
        excerpt = "".join(each if each.isprintable() else " " for each in query[start : start + 78])
        return f"{self}\n  {excerpt}\n  {' ' * (self.position - start)}^"


class SearchFailed(Exception):
    """The search cannot give a complete answer, so it gives none."""

    def __init__(self, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # Seconds, if waiting may help.


class NoSuchRecord(LookupError):
    """It was never stored, or retention has deleted it."""


class TooBusy(Exception):
    """Other searches hold every place."""
