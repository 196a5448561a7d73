"""RedBeat. Run as a module, this makes its schedules."""

import os
import sys
from datetime import UTC, datetime

from celery import Celery
from celery.schedules import crontab
from redbeat import RedBeatSchedulerEntry

app = Celery(broker=os.environ["BROKER"], fixups=[])
app.conf.update(
    beat_scheduler="redbeat.RedBeatScheduler",
    beat_max_loop_interval=0.05,
    redbeat_lock_timeout=600,  # Or it loses its lock during the burst.
)

if __name__ == "__main__":
    due = datetime.fromtimestamp(int(sys.argv[2]), UTC)
    when = crontab(minute=due.minute, hour=due.hour, app=app)
    for number in range(int(sys.argv[1])):
        entry = RedBeatSchedulerEntry(f"schedule {number}", "nothing", when, app=app)
        entry.last_run_at = datetime.now(UTC)
        entry.save()
