from pipeline.admin import formats, inputs, records, rotation  # noqa: F401
