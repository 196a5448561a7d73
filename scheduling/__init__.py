"""Time and work: tasks, schedules and jobs."""
