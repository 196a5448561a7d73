"""Gathers the news of all rules into one message for each channel.

Messages are saved in the transaction that marks their alerts, so no news is lost or told twice.
"""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, Min, Q

from scheduling import sql
from scheduling.models import Alert, AlertRule, AlertState, Channel, Message, Process, Silence

# Two more checks, as the troubles of one outage do not all show in the same one.
GATHER = timedelta(seconds=9)
STAY_WELL = timedelta(seconds=20)  # Before a recovery is believed.
BETWEEN_MESSAGES = timedelta(seconds=30)
AFTERMATH = timedelta(minutes=1)  # For the symptoms of a cause that has ended to clear up.
LINES_PER_RULE = 3
MAX_LINES = 10
ALERT, REMINDER, RECOVERY = "Alert", "Still open", "Recovered"
FIELDS = ("pk", "rule_id", "subject", "text", "path", "key", "opened_at")

News = dict[tuple[str, AlertRule], list[Any]]


def announce(now: datetime) -> None:
    if not (Alert.objects.open().exists() or Alert.objects.with_recovery_to_announce().exists()):
        return
    channels = list(Channel.objects.filter(enabled=True))
    ended = Alert.objects.with_recovery_to_announce()
    for rule in AlertRule.objects.filter(pk__in=ended.values("rule")):
        if not (rule.notify and any(goes_to(rule, each) for each in channels)):
            ended.filter(rule=rule).update(announced_at=None)  # Kept, it would be stale news.
    state = AlertState.objects.filter(pk=1)
    last = state.values_list("announced_at", flat=True).first()
    if not channels or (last and last <= now < last + BETWEEN_MESSAGES):
        return
    if not (news := gather(channels, now)):
        return
    with transaction.atomic():
        if not state.filter(announced_at=last).update(announced_at=now):
            return  # Another process has just told it.
        for channel in channels:
            if own := {key: rows for key, rows in news.items() if goes_to(key[1], channel)}:
                compose(own, channel, now).save()
        for (kind, _), alerts in news.items():
            sql.execute(
                "UPDATE scheduling_alert SET announced_at = %s WHERE id {among}",
                [None if kind == RECOVERY else now, [each.pk for each in alerts]],
            )


def goes_to(rule: AlertRule, channel: Channel) -> bool:
    return not rule.channels.all() or channel in rule.channels.all()


def gather(channels: list[Channel], now: datetime) -> News:
    """All that there is to tell, or nothing if none of it is ripe."""
    notifying = AlertRule.objects.filter(enabled=True, notify=True).prefetch_related("channels")
    audience = {rule.pk: {each for each in channels if goes_to(rule, each)} for rule in notifying}
    rules = {rule.pk: rule for rule in notifying if audience[rule.pk]}
    alerts = Alert.objects.filter(rule__in=rules).order_by("pk")
    silences = list(Silence.objects.in_force(now))

    def audible(rows: Any) -> list[Any]:
        return [
            each
            for each in rows.values_list(*FIELDS, named=True)
            if not any(silence.covers(each.rule_id, each.subject) for silence in silences)
        ]

    # A symptom is held back only if each of its channels hears of the cause.
    hearing: dict[str, set[Channel]] = defaultdict(set)
    just_over = Q(resolved_at__gt=now - AFTERMATH) & Q(resolved_at__gt=F("opened_at") + GATHER)
    causes = alerts.filter(Q(resolved_at=None) | just_over, key__in=alerts.open().values("cause"))
    for cause in audible(causes):
        hearing[cause.key] |= audience[cause.rule_id]
    unexplained = alerts.open()
    for pk in rules:
        if explained := [key for key, told in hearing.items() if audience[pk] <= told]:
            unexplained = unexplained.exclude(rule=pk, cause__in=explained)

    fresh = audible(unexplained.filter(announced_at=None))
    ended = audible(alerts.with_recovery_to_announce().filter(resolved_at__lte=now - STAY_WELL))
    repeated = unexplained.filter(announced_at__isnull=False)
    oldest = repeated.order_by().values_list("rule").annotate(Min("announced_at"))
    reminders = []
    for pk, announced_at in oldest:
        if (period := rules[pk].remind_every) and announced_at <= now - period:
            own = repeated.filter(rule=pk)
            if audible(own.filter(announced_at__lte=now - period)):
                reminders += audible(own)  # Together, so that a rule reminds once in its period.
    if not (ended or reminders or any(each.opened_at <= now - GATHER for each in fresh)):
        return {}
    news: News = defaultdict(list)
    for kind, rows in ((ALERT, fresh), (REMINDER, reminders), (RECOVERY, ended)):
        for each in rows:
            news[kind, rules[each.rule_id]].append(each)
    return news


def site_url() -> str:
    """Whichever role writes a message, it is the web server that knows the site's address."""
    served = Process.objects.exclude(url="").order_by("-seen_at").values_list("url", flat=True)
    return settings.LOGOPS_PUBLIC_URL or served.first() or ""


def compose(news: News, channel: Channel, now: datetime) -> Message:
    site, room = site_url(), MAX_LINES
    sections = []
    for (kind, rule), alerts in news.items():
        shown = alerts[: min(LINES_PER_RULE, room)]
        room -= len(shown)
        lines = [f"{kind}: {rule}"]
        for each in shown:
            text = f"{each.subject}: {'Over. It was: ' * (kind == RECOVERY)}{each.text}"
            lines += [f"- {text}", f"  {site}{each.path}"]
        if more := len(alerts) - len(shown):
            lines.append(f"- and {more:,} more: {site}/admin/scheduling/alert/")
        sections.append("\n".join(lines))

    (kind, rule), first = next(iter(news.items()))
    others = sum(len(alerts) for key, alerts in news.items() if key[0] == kind) - 1
    title = f"[logops] {kind}: {rule}: {first[0].subject[:80]}"
    return Message(
        channel=channel,
        title=title + (f" and {others:,} more" if others else ""),
        body="\n\n".join(sections),
        is_good_news=kind == RECOVERY,
        created_at=now,
        due_at=now,
    )
