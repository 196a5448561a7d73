"""The files that REPORT and DATA_EXPORT jobs make."""
