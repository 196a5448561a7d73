"""Checks rules, and brings their alerts in line with what was found.

Any number of processes may do this. They take turns by a guarded move of a rule's `checked_at`,
and one that was overtaken while it looked records nothing.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import Error, transaction
from django.db.models import Q

from scheduling import sql
from scheduling.alerts.registry import Finding, admin_page, all_conditions
from scheduling.jobs.payloads import storable
from scheduling.jobs.submission import prepare, submit_all
from scheduling.models import Alert, AlertRule, AlertState, Job, Silence

INTERVAL = timedelta(seconds=5)
SLOW_INTERVAL = timedelta(seconds=30)
GAP_INTERVALS = 2.5  # Unchecked for longer, logops was stopped, asleep or without its database.
START_UP = timedelta(seconds=90)  # For every role to start and report.
HOST_GONE = timedelta(minutes=10)
JOB_COOL_DOWN = timedelta(minutes=2)  # Longer than a rule takes to see what its own job did.
MAX_TEXT = 300
BATCH = 500


@transaction.atomic
def create_default_rules(now: datetime) -> None:
    """Once in an installation's life, so that a rule that was deleted stays so."""
    if AlertState.objects.get_or_create(pk=1)[1]:
        for each in all_conditions().values():
            if each.default_rule:
                fields = each.parameters | each.default_rule
                fields["quiet_until"] = now + min(fields.get("duration", START_UP), START_UP)
                AlertRule.objects.get_or_create(
                    name=fields.pop("name"), defaults=fields | {"condition": each.id}
                )


def check_rules(now: datetime, *, slow: bool = False) -> None:
    interval = SLOW_INTERVAL if slow else INTERVAL
    kinds = [each.id for each in all_conditions().values() if each.slow == slow]
    rules = AlertRule.objects.filter(enabled=True, condition__in=kinds)
    due = rules.filter(Q(checked_at=None) | Q(checked_at__lte=now - interval * 0.9))
    due |= rules.filter(checked_at__gt=now + HOST_GONE)  # The clock has been set back.
    for rule in due:
        if rule.checked_at and (gap := now - rule.checked_at) > interval * GAP_INTERVALS:
            # No longer than the gap, or a daily restart would mute a rule of a day for good.
            until = now + min(rule.span, max(gap, START_UP))
            rules.filter(pk=rule.pk).exclude(quiet_until__gt=until).update(quiet_until=until)
    if due:
        due.update(checked_at=now)
    for rule in rules:
        if rule.checked_at == now or rule.kind.local_key:
            check(rule, now)


def check(rule: AlertRule, now: datetime) -> None:
    alerts = rule.alerts.open()
    if rule.kind.local_key:
        gone = alerts.filter(seen_at__lt=now - HOST_GONE).exclude(key=rule.kind.local_key())
        if gone.exists():
            gone.update(resolved_at=now)
        alerts = alerts.filter(key__in=[rule.kind.local_key(), "error"])
    known = {
        row[1]: (row[0], Finding(*row[1:])) for row in alerts.values_list("pk", *Finding._fields)
    }
    try:
        found = by_key(each for each in rule.kind.find(rule, now) if rule.covers(each.subject))
    except Error:
        raise
    except Exception as error:
        # Not knowing is no recovery, and is itself worth an alert.
        page = admin_page("scheduling/alertrule", rule.pk)
        found = {key: finding for key, (_, finding) in known.items()}
        found |= by_key([Finding("error", rule.name, f"The rule cannot be checked: {error}", page)])

    is_warming_up = rule.kind.timed and rule.quiet_until and now < rule.quiet_until
    new = [] if is_warming_up else [each for key, each in found.items() if key not in known]
    ended = [pk for key, (pk, _) in known.items() if key not in found]
    changed = {
        pk: found[key]
        for key, (pk, old) in known.items()
        if key in found and (found[key] != old or rule.kind.local_key)
    }
    if new or ended or changed:
        record(rule, new, changed, ended, now)


def by_key(findings: Iterable[Finding]) -> dict[str, Finding]:
    """The first finding of each key, with its words on one short line."""
    found: dict[str, Finding] = {}
    for each in findings:
        if each.key not in found:
            found[each.key] = each._replace(
                subject=one_line(each.subject), text=one_line(each.text)
            )
    return found


def one_line(text: str) -> str:
    line = storable(" ".join(text.split()))
    return line if len(line) <= MAX_TEXT else f"{line[: MAX_TEXT - 1]}…"


@transaction.atomic
def record(
    rule: AlertRule,
    new: list[Finding],
    changed: dict[int, Finding],
    ended: list[int],
    now: datetime,
) -> None:
    turn = {} if rule.kind.local_key else {"checked_at": now}
    if not AlertRule.objects.select_for_update().filter(pk=rule.pk, enabled=True, **turn).first():
        return
    if quiet := ended and no_longer_watched(rule, set(ended)):  # That is no recovery to tell.
        sql.execute("UPDATE scheduling_alert SET announced_at = NULL WHERE id {among}", [quiet])
    sql.execute("UPDATE scheduling_alert SET resolved_at = %s WHERE id {among}", [now, ended])
    # Trouble that is back before anyone heard of its end is the same alert.
    lingering = dict(rule.alerts.with_recovery_to_announce().values_list("key", "pk"))
    changed |= {lingering[each.key]: each for each in new if each.key in lingering}
    new = [each for each in new if each.key not in lingering]

    def row(finding: Finding, pk: int | None = None) -> Alert:
        return Alert(pk=pk, rule_id=rule.pk, opened_at=now, seen_at=now, **finding._asdict())

    Alert.objects.bulk_create(
        [row(finding, pk) for pk, finding in changed.items()],
        batch_size=BATCH,
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=[*Finding._fields, "resolved_at", "seen_at"],
    )
    Alert.objects.bulk_create(map(row, new), batch_size=BATCH, ignore_conflicts=True)
    if rule.type:
        submit_job(rule, [each for each in new if each.key != "error"], now)


def no_longer_watched(rule: AlertRule, ended: set[int]) -> list[int]:
    """The alerts whose subject has been paused, deleted or excluded from the rule."""
    enabled = {
        model._meta.model_name: set(
            map(str, model._default_manager.filter(enabled=True).values_list("pk", flat=True))
        )
        for model in apps.get_models()
        if hasattr(model, "enabled")
    }
    quiet = []
    for pk, key, subject in rule.alerts.open().values_list("pk", "key", "subject"):
        kind, _, row = key.partition(":")
        is_off = kind in enabled and row not in enabled[kind]
        if pk in ended and (is_off or not rule.covers(subject)):
            quiet.append(pk)
    return quiet


def submit_job(rule: AlertRule, new: list[Finding], now: datetime) -> None:
    """One job, however many alerts opened, and none for what the rule's last job may have done."""
    silences = list(Silence.objects.in_force(now))
    heard = [each for each in new if not any(s.covers(rule.pk, each.subject) for s in silences)]
    last = Job.objects.filter(pk=rule.last_job_id or 0)
    if not heard or last.exclude(finished_at__lt=now - JOB_COOL_DOWN).exists():
        return
    try:
        job = prepare(rule.type, rule.payload)
    except ValidationError:  # The task has changed. As a dead letter, the job will say how.
        job = Job(type=rule.type, payload=rule.payload, max_attempts=1)
    submit_all([job], by=f"alert rule {rule.name}"[:200], why=heard[0].subject)
    AlertRule.objects.filter(pk=rule.pk).update(last_job_id=job.pk)
