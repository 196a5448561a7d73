"""Celery with django-celery-results, connections reused. Run as a module, this fills its queue."""

import os
import sys

import django
import environ
from celery import Celery
from django.conf import settings
from django.core.management import call_command

settings.configure(
    INSTALLED_APPS=["django_celery_results"],
    DATABASES={
        "default": environ.Env.db_url_config(os.environ["DATABASE"]) | {"CONN_MAX_AGE": None}
    },
)
django.setup()

app = Celery(broker=os.environ["BROKER"], backend="django-db", fixups=[])


@app.task(name="nothing")
def nothing(number: int) -> None:
    pass


if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    for number in range(int(sys.argv[1])):
        nothing.delay(number)
