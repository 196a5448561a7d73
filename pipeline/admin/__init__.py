from pipeline.admin import inputs, records  # noqa: F401
