from pipeline.models.records import LogRecord, RecordCounter, SourceTotal
from pipeline.models.segments import Segment

__all__ = ["LogRecord", "RecordCounter", "Segment", "SourceTotal"]
