"""Named in LOGOPS_TASK_MODULES, this shortens the waits of a real installation's alerts."""

from datetime import timedelta

from scheduling import heartbeat
from scheduling.alerts import announcing, checking, registry

heartbeat.HEARTBEAT = timedelta(seconds=0.5)  # Or a beat that is held up for 2 s counts as silent.
checking.INTERVAL = timedelta(seconds=0.5)
checking.GAP_INTERVALS = 30
announcing.GATHER = announcing.STAY_WELL = announcing.BETWEEN_MESSAGES = timedelta(seconds=0.5)
registry.all_conditions()["silent_process"].default_rule.update(
    duration=timedelta(seconds=5), only="beat"
)
registry.all_conditions()["unread_queue"].default_rule.update(enabled=False)
registry.all_conditions()["low_disk"].default_rule.update(enabled=False)
