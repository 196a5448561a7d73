from pipeline.admin import records  # noqa: F401
