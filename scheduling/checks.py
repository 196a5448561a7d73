from typing import Any

from celery import current_app
from django.core import checks

SCHEDULER = "scheduling.schedules.beat:Scheduler"


def wrong_scheduler(name: str) -> str:
    return f"The beat scheduler {name} would fire slots twice and record no jobs. Use {SCHEDULER}."


@checks.register()
def beat_uses_our_scheduler(**kwargs: Any) -> list[checks.Error]:
    name = current_app.conf.beat_scheduler
    return [] if name == SCHEDULER else [checks.Error(wrong_scheduler(name), id="scheduling.E001")]
