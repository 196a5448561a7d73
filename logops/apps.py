from django.apps import AppConfig


class LogopsConfig(AppConfig):
    name = "logops"

    def ready(self) -> None:
        import logops.celery  # noqa: F401  Makes it Celery's current app.
