"""What can go wrong with processes, queues, schedules and jobs. Causes come before symptoms.

No query here reads the job history: each goes from a schedule or a queue straight into an index.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models.functions import Now

from scheduling import sql
from scheduling.alerts.registry import BY_NAME, Finding, admin_page, condition
from scheduling.jobs.claiming import LANE_HEADS
from scheduling.jobs.waiting import no_reader, queues_with_pending_jobs, why_waiting
from scheduling.models import AlertRule, Job, Message, Process, Schedule, TaskState
from scheduling.models.processes import LEASE
from scheduling.triggers.durations import format_duration

NEEDED_ROLES = {"beat": "scheduler (beat)", "worker": "worker"}
LOST_FOR = timedelta(days=1)  # After that, a process that nothing replaced is not missed.
CRASH_LOOP, CRASH_LOOP_WITHIN = 3, timedelta(minutes=10)
MAX_COUNTED = 100  # Failures in a row, unless the threshold is higher.

FAILING_SCHEDULES = """
    WITH latest AS MATERIALIZED (
        SELECT id, name, (
            SELECT MAX(id) FROM scheduling_job WHERE schedule_id = s.id AND status = 'FAILED'
        ) AS failure, COALESCE((
            SELECT MAX(id) FROM scheduling_job WHERE schedule_id = s.id AND status = 'COMPLETED'
        ), 0) AS success
        FROM scheduling_schedule s WHERE enabled
    )
    SELECT latest.id, name, failure, SUBSTR(error, 1, 300), (
        SELECT COUNT(*) FROM (
            SELECT 1 FROM scheduling_job
            WHERE schedule_id = latest.id AND status = 'FAILED' AND id > success LIMIT %s
        ) AS streak
    )
    FROM latest JOIN scheduling_job job ON job.id = failure
    -- Failures are kept longer than successes, so an older one may well have been followed by one.
    WHERE failure > success AND (success > 0 OR finished_at > %s)
"""
MISSED_SLOTS = """
    SELECT s.id, name, error, finished_at
    FROM scheduling_schedule s JOIN scheduling_job job ON job.id = (
        SELECT MAX(id) FROM scheduling_job WHERE schedule_id = s.id AND status = 'MISSED'
    )
    WHERE enabled AND problem = '' AND NOT EXISTS (
        SELECT 1 FROM scheduling_job WHERE schedule_id = s.id AND id > job.id
    )
"""
WAITING_SCHEDULES = """
    SELECT s.id, name, job.id, job.queue FROM scheduling_schedule s
    JOIN scheduling_job job ON job.id = (
        SELECT MIN(id) FROM scheduling_job WHERE schedule_id = s.id AND status = 'PENDING'
    )
    WHERE run_at < %s
"""
MAX_EXPLAINED = 20  # Waiting jobs whose reason is worked out, at several queries each.


def job_page(pk: int) -> str:
    return admin_page("scheduling/job", pk)


def of_schedule(pk: int, name: str, text: str, cause: str = "") -> Finding:
    return Finding(f"schedule:{pk}", name, text, admin_page("scheduling/schedule", pk), cause)


def heard_from(rule: AlertRule) -> list[Process]:
    """Those that stopped in good order count too, for as long as a restart may take."""
    return list(Process.objects.filter(seen_at__gte=Now() - rule.span))


@condition(
    "silent_process",
    "A beat, worker or other process is silent for the duration, or keeps dying",
    needs="scheduling.view_process",
    parameters={"duration": timedelta(seconds=20), **BY_NAME},
    shortest=LEASE,
    timed=True,
    default_rule={"name": "Silent processes"},
)
def silent_processes(rule: AlertRule, now: datetime) -> Iterator[Finding]:
    page, heard = admin_page("scheduling/process"), heard_from(rule)
    recent = list(Process.objects.filter(seen_at__gte=Now() - LOST_FOR))
    dead = Process.objects.filter(seen_at__range=(Now() - LOST_FOR, Now() - LEASE)).exclude(
        state__in=(Process.State.STOPPING, Process.State.STOPPED)
    )
    dead = dead.exclude(role="alerts")  # One runs beside every role, and any one will do.
    lost = [each for each in never_replaced(dead, recent) if each not in heard]
    absent = {*NEEDED_ROLES, *(each.role for each in lost)} - {each.role for each in heard}
    for role in sorted(absent):
        text = f"No {NEEDED_ROLES.get(role, role)} is running, or it is frozen."
        yield Finding(f"role:{role}", role, text, page)
    for process in lost:
        if process.role not in absent:
            text = f"This {process.role} has gone silent, and no other has taken its place."
            yield Finding(f"process:{process.pk}", process.pk, text, page, f"role:{process.role}")
    lately = [each for each in dead if each.seen_at > now - CRASH_LOOP_WITHIN]
    for (role, *_), count in deaths_in_a_row(lately).items():
        key = f"crashes:{role}"
        # Once open, it lasts until the deaths have stopped, or a slow loop would come and go.
        if count >= CRASH_LOOP or rule.alerts.open().filter(key=key).exists():
            text = "It keeps dying and being started again. The output of logops says why."
            yield Finding(key, role, text, page, f"role:{role}")


def post_of(process: Process) -> tuple[str, ...]:
    """What a process and its replacement have in common. A container's host name changes."""
    return process.role, *(queue for queue in process.queues if not queue.startswith("host."))


def deaths_in_a_row(dead: list[Process]) -> Counter[tuple[str, ...]]:
    """By post. Replicas that die together count once."""
    counts: Counter[tuple[str, ...]] = Counter()
    last_death: dict[tuple[str, ...], datetime] = {}
    for process in sorted(dead, key=lambda each: each.seen_at):
        post = post_of(process)
        if post not in last_death or process.started_at > last_death[post]:
            counts[post] += 1
            last_death[post] = process.seen_at
    return counts


def never_replaced(dead: Iterable[Process], recent: list[Process]) -> list[Process]:
    """The dead, less one for each like them that has started since."""
    starts = [(each.started_at, False, each) for each in recent]
    ends = [(each.seen_at, True, each) for each in dead]
    vacant: dict[tuple[str, ...], list[Process]] = defaultdict(list)
    for _, is_end, process in sorted(starts + ends, key=lambda event: event[:2]):
        places = vacant[post_of(process)]
        if is_end:
            places.append(process)
        elif places:
            places.pop()
    return [process for places in vacant.values() for process in places]


@condition(
    "unread_queue",
    "No worker has read a queue that is in use for the duration",
    needs="scheduling.view_queue",
    parameters={"duration": timedelta(seconds=30), **BY_NAME},
    shortest=LEASE,
    timed=True,
    default_rule={"name": "Unread queues"},
)
def unread_queues(rule: AlertRule, now: datetime) -> Iterator[Finding]:
    scheduled = Schedule.objects.filter(enabled=True).order_by().values_list("queue", flat=True)
    read = {queue for process in heard_from(rule) for queue in process.queues}
    for name in sorted({*scheduled.distinct(), *queues_with_pending_jobs()} - read):
        page = admin_page("scheduling/queue")
        yield Finding(f"queue:{name}", name, no_reader(name), page, "role:worker")


@condition(
    "failing",
    "A schedule or task has failed threshold times running",
    needs="scheduling.view_job",
    parameters={"threshold": 1, **BY_NAME},
    default_rule={"name": "Failing jobs"},
)
def failing(rule: AlertRule, now: datetime) -> Iterator[Finding]:
    assert rule.threshold
    limit = max(MAX_COUNTED, rule.threshold)
    for key, name, job_id, error, count in streaks(limit, now):
        if count >= rule.threshold:
            times = f" {count}{'+' * (count == limit)} times running" if count > 1 else ""
            first_line = error.partition("\n")[0]
            yield Finding(key, name, f"Failed{times}: {first_line}", job_page(job_id))

    # A dead letter that is being replayed is no longer FAILED, but has not yet succeeded.
    rows = rule.alerts.open().filter(path__startswith=admin_page("scheduling/job"))
    known = map(Finding._make, rows.values_list(*Finding._fields))
    by_job = {int(each.path.split("/")[-3]): each for each in known}
    for pk in Job.objects.active().filter(pk__in=by_job).values_list("pk", flat=True):
        yield by_job[pk]


def streaks(limit: int, now: datetime) -> Iterator[tuple[str, str, int, str, int]]:
    """The failures since the last success of each schedule, and of each task outside schedules."""
    horizon = now - timedelta(days=min(settings.LOGOPS_HISTORY_DAYS, 36_500))
    for pk, name, job_id, error, count in sql.execute(FAILING_SCHEDULES, [limit, horizon]):
        yield f"schedule:{pk}", name, job_id, error, count
    for task in TaskState.objects.filter(last_outcome="FAILED"):
        since = task.last_success_at or horizon
        dead = Job.objects.dead().filter(type=task.id, schedule=None, finished_at__gt=since)
        dead = dead.filter(slot=None)  # Those with a slot were a deleted schedule's.
        if jobs := list(dead.order_by("-finished_at").values_list("pk", "error")[:limit]):
            yield f"task:{task.id}", task.id, *jobs[0], len(jobs)


@condition(
    "broken_schedule",
    "A schedule is broken",
    needs="scheduling.view_schedule",
    parameters=BY_NAME,
    default_rule={"name": "Broken schedules"},
)
def broken_schedules(rule: AlertRule, now: datetime) -> Iterator[Finding]:
    broken = Schedule.objects.broken().filter(enabled=True).order_by()
    for pk, name, problem in broken.values_list("pk", "name", "problem"):
        yield of_schedule(pk, name, f"It cannot run: {problem}")


@condition(
    "missed_slot",
    "A slot is late by the duration, or was missed and not made up for",
    needs="scheduling.view_schedule",
    parameters={"duration": timedelta(minutes=1), **BY_NAME},
    timed=True,
    default_rule={"name": "Late schedules"},
)
def missed_slots(rule: AlertRule, now: datetime) -> Iterator[Finding]:
    # Without the duration once it is open, or a late slot would recover by being missed.
    was_late = set(rule.alerts.open().values_list("key", flat=True))
    for pk, name, reason, missed_at in sql.execute(MISSED_SLOTS):
        if sql.aware(missed_at) < now - rule.span or f"schedule:{pk}" in was_late:
            yield of_schedule(pk, name, f"Its last slot was missed. {reason}")
    for pk, name in Schedule.objects.due(now - rule.span).order_by().values_list("pk", "name"):
        yield of_schedule(pk, name, "A slot is due, and no scheduler has taken it.", "role:beat")


@condition(
    "waiting_job",
    "A job that is ready waits for longer than the duration",
    needs="scheduling.view_job",
    parameters={"duration": timedelta(minutes=5), **BY_NAME},
    timed=True,
    default_rule={"name": "Waiting jobs"},
)
def waiting_jobs(rule: AlertRule, now: datetime) -> Iterator[Finding]:
    waited = f"has waited over {format_duration(rule.span)} to start."
    for number, (key, name, job_id, queue) in enumerate(longest_waiting(now - rule.span)):
        job = Job.objects.filter(pk=job_id).first() if number < MAX_EXPLAINED else None
        text = f"Job {job_id} {waited} {why_waiting(job, now) if job else ''}"
        yield Finding(key, name, text, job_page(job_id), f"queue:{queue}")


def longest_waiting(ready_by: datetime) -> Iterator[tuple[str, str, int, str]]:
    for queue in sorted(queues_with_pending_jobs()):
        # No name for the look at pauses: a pause that was forgotten holds jobs up too.
        for priority, ready_at, task, _ in sql.execute(LANE_HEADS, [queue, ""]):
            if sql.aware(ready_at) < ready_by:
                lane = Job.objects.pending().filter(queue=queue, type=task, priority=priority)
                for pk, schedule in lane.order_by("run_at", "id").values_list("pk", "schedule")[:1]:
                    if schedule is None:
                        yield f"task:{queue}:{task}", task, pk, queue
    for pk, name, job_id, queue in sql.execute(WAITING_SCHEDULES, [ready_by]):
        yield f"schedule:{pk}", name, job_id, queue


@condition(
    "long_job",
    "A job runs for longer than the duration",
    needs="scheduling.view_job",
    parameters={"duration": timedelta(hours=3), **BY_NAME},
    timed=True,
    default_rule={"name": "Long-running jobs"},
)
def long_jobs(rule: AlertRule, now: datetime) -> Iterator[Finding]:
    jobs = Job.objects.running().filter(started_at__lt=now - rule.span)
    for pk, task, schedule in jobs.values_list("pk", "type", "schedule__name"):
        text = f"Job {pk} has run for over {format_duration(rule.span)}."
        yield Finding(f"job:{pk}", schedule or task, text, job_page(pk))


@condition(
    "dead_letters",
    "Dead letters reach threshold within the duration",
    needs="scheduling.view_job",
    parameters={"threshold": 1, "duration": timedelta(days=1)},
    default_rule={"name": "Dead letters", "notify": False},  # Failing jobs tells of each.
)
def dead_letters(rule: AlertRule, now: datetime) -> Iterator[Finding]:
    count = Job.objects.dead().filter(finished_at__gt=now - rule.span).count()
    if count >= (rule.threshold or 1):
        text = f"{count:,} failed for good in the last {format_duration(rule.span)}."
        yield Finding("dead letters", "jobs", text, admin_page("scheduling/deadletter"))


@condition(
    "failing_channel",
    "A channel has not taken a message for the duration",
    needs="scheduling.view_channel",
    parameters={"duration": timedelta(minutes=5), **BY_NAME},
    timed=True,
    default_rule={"name": "Failing channels"},
)
def failing_channels(rule: AlertRule, now: datetime) -> Iterator[Finding]:
    stuck = Message.objects.filter(
        due_at__isnull=False, created_at__lt=now - rule.span, channel__enabled=True
    )
    for pk, name, error in stuck.exclude(error="").values_list("channel", "channel__name", "error"):
        page = admin_page("scheduling/channel", pk)
        yield Finding(f"channel:{pk}", name, f"Its messages are not delivered. {error}", page)
