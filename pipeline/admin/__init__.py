from pipeline.admin import formats, inputs, records  # noqa: F401
