from django.apps import AppConfig


class SchedulingConfig(AppConfig):
    name = "scheduling"

    def ready(self) -> None:
        # These connect signal receivers and register checks.
        from scheduling import checks  # noqa: F401
        from scheduling.schedules import adoption  # noqa: F401
