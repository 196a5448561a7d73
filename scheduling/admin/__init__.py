from scheduling.admin import audit, beat_rows, jobs, schedules, tasks, workers  # noqa: F401
