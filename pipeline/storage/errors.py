class SegmentError(Exception):
    """A segment cannot be read, written or deleted."""

    retry_after: int | None = None


class StoreUnavailable(SegmentError):
    """No segment can be: the fault is the whole store's. Try again in `retry_after` seconds."""

    def __init__(self, problem: str, retry_after: int) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


class SegmentLost(SegmentError):
    """Its file is gone, or is not what was written. Trying again will not help."""
