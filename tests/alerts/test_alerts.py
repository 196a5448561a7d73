import socket
from datetime import timedelta

import pytest
from celery.beat import Service
from django.utils import timezone

from logops.celery import app
from logops.processes.web import WebServer
from pipeline.models import Source
from scheduling.alerts import checking, sending
from scheduling.alerts.announcing import announce
from scheduling.alerts.registry import all_conditions
from scheduling.alerts.watching import Watcher, call_heartbeat_url
from scheduling.jobs import actions
from scheduling.jobs.pruning import prune
from scheduling.jobs.submission import submit
from scheduling.models import (
    Alert,
    AlertRule,
    AuditEntry,
    Channel,
    Job,
    Message,
    Process,
    Schedule,
    Silence,
    TaskState,
)
from scheduling.schedules.editing import create_schedule
from tests.support.api import client_with
from tests.support.waiting import wait_until
from tests.support.work import Worker

pytestmark = pytest.mark.django_db


class Clock:
    def __init__(self):
        self.now = timezone.now()

    def run(self, seconds=60):
        """Check and announce, and return the new messages."""
        known = list(Message.objects.values_list("pk", flat=True))
        for _ in range(seconds // 10):
            self.now += timedelta(seconds=10)
            checking.check_rules(self.now)
            announce(self.now)
        return list(Message.objects.exclude(pk__in=known))


@pytest.fixture
def clock(db):
    checking.create_default_rules(timezone.now())
    AlertRule.objects.all().delete()
    Channel.objects.create(name="team", url="team@example.com")
    return Clock()


def rule(condition, **fields):
    row = AlertRule(name=condition, condition=condition, **fields)
    row.full_clean()
    row.save()
    return row


def schedule(name="backup", **fields):
    return create_schedule({"name": name, "type": "test.add", "every": "1h", **fields}, by="ann")


def ended(of, status, error="Disk on fire"):
    return Job.objects.create(schedule=of, status=status, error=error, finished_at=timezone.now())


def test_flaky_job_is_quiet_and_a_lasting_failure_alerts_reminds_and_recovers(clock):
    rule("failing", threshold=2, remind_every="2m")
    backup = schedule()
    for status in ["FAILED", "COMPLETED", "FAILED"]:
        ended(backup, status)
    assert not clock.run()

    job = ended(backup, "FAILED")
    [alert] = clock.run()
    assert "backup: Failed 2 times running: Disk on fire" in alert.body
    assert f"/admin/scheduling/job/{job.pk}/change/" in alert.body
    [reminder] = clock.run(100)
    assert "Still open" in reminder.title
    actions.retry(job, by="ann")
    assert not clock.run(40)

    Job.objects.filter(pk=job.pk).update(status="COMPLETED")
    [recovery] = clock.run()
    assert recovery.is_good_news
    prune(timezone.now() + timedelta(days=40))
    assert not Alert.objects.exists() and not Message.objects.exists()


@pytest.mark.parametrize("fate", ["paused", "deleted", "excluded"])
def test_failing_schedule_that_is_no_longer_watched_is_not_said_to_recover(clock, fate):
    rule("failing")
    mended = schedule("mended")
    ended(schedule(), "FAILED"), ended(mended, "FAILED")
    Job.objects.update(type="test.add", slot=clock.now)
    TaskState.objects.update_or_create(id="test.add", defaults={"last_outcome": "FAILED"})
    clock.run()
    {
        "paused": lambda: Schedule.objects.filter(name="backup").update(enabled=False),
        "deleted": lambda: Schedule.objects.filter(name="backup").delete(),
        "excluded": lambda: AlertRule.objects.update(exclude="backup"),
    }[fate]()
    ended(mended, "COMPLETED")
    [recovery] = clock.run()
    assert "mended" in recovery.body and "backup" not in recovery.body
    assert not Alert.objects.open().exists()


def test_outage_is_one_short_message(clock):
    rule("failing")
    for number in range(20):
        ended(schedule(f"report {number}"), "FAILED")
    [message] = clock.run()
    assert "and 17 more" in message.body and len(message.body) < 600


def test_unread_queue_alerts_and_stands_for_its_waiting_jobs(clock):
    rule("unread_queue")
    rule("waiting_job", duration="20s")
    job = Job.objects.create(schedule=schedule(queue="typo"), queue="typo", type="test.add")
    [message] = clock.run()
    assert "No worker reads the queue typo." in message.body
    assert f"Job {job.pk}" not in message.body
    assert Alert.objects.open().count() == 2


@pytest.mark.parametrize("cause_is", ["sent elsewhere", "sent nowhere", "silenced"])
def test_symptom_is_sent_to_a_channel_that_does_not_hear_of_its_cause(clock, cause_is):
    cause, team = rule("unread_queue"), Channel.objects.get()
    rule("waiting_job", duration="20s").channels.set([team])
    if cause_is == "silenced":
        Silence.objects.create(rule=cause, ends_at=clock.now + timedelta(hours=1))
    else:
        enabled = cause_is == "sent elsewhere"
        cause.channels.create(name="other", url="other@example.com", enabled=enabled)
    Job.objects.create(queue="typo", type="test.add")
    [message] = [each for each in clock.run() if each.channel == team]
    assert "has waited" in message.body


def test_alert_that_no_channel_could_hear_is_sent_once_one_can(clock):
    rule("failing").channels.create(name="other", url="other@example.com", enabled=False)
    ended(schedule(), "FAILED")
    assert not clock.run()
    Channel.objects.update(enabled=True)
    assert len(clock.run()) == 1


def test_channel_that_is_enabled_again_gets_no_old_news(clock):
    rule("failing")
    backup, channel = schedule(), Channel.objects.get()
    ended(backup, "FAILED")
    clock.run()
    channel.save()
    assert Message.objects.get().due_at

    channel.enabled = False
    channel.save()
    ended(backup, "COMPLETED")
    clock.run()
    channel.enabled = True
    channel.save()
    assert (clock.run(), sending.claim_due(clock.now)) == ([], [])

    ended(backup, "FAILED")
    assert clock.run() == sending.claim_due(clock.now) != []


def test_job_that_is_stuck_before_it_starts_alerts_with_the_reason(clock):
    rule("waiting_job", duration="20s")
    submit("test.add")
    actions.set_queue_paused("default", True, by="ann")
    [message] = clock.run()
    assert "The queue default is paused." in message.body


def test_time_asleep_or_stopped_does_not_count(clock):
    rule("missed_slot")
    backup = schedule()
    clock.run(10)
    clock.now += timedelta(hours=8)
    assert not clock.run(50) and not Alert.objects.exists()
    assert "A slot is due" in clock.run()[0].body
    Schedule.objects.update(next_run_at=clock.now + timedelta(days=1))
    ended(backup, "MISSED")
    clock.run(10)
    assert "was missed" in Alert.objects.open().get().text


def test_short_restart_does_not_mute_a_long_rule_for_long(clock):
    rule("waiting_job", duration="1d")
    clock.run(10)
    Job.objects.create(type="test.add", run_at=clock.now - timedelta(days=1))
    clock.now += timedelta(seconds=30)
    assert not clock.run(80)
    assert clock.run(40)


@pytest.mark.parametrize(("minutes_apart", "alerts"), [(1, ["crashes:beat"]), (0, [])])
def test_crash_loop_alerts_but_replicas_that_die_together_do_not(clock, minutes_apart, alerts):
    rule("silent_process", only="beat")
    Process.objects.create(id="living", role="beat")
    for number in range(3):
        died = clock.now - timedelta(minutes=1 + number * minutes_apart)
        started = died - timedelta(seconds=5)
        Process.objects.create(id=number, role="beat", started_at=started, seen_at=died)
    clock.run(10)
    assert [each.key for each in Alert.objects.open()] == alerts
    clock.now += timedelta(minutes=10)
    clock.run(10)
    assert not Alert.objects.open().exists()


def test_beat_that_ends_with_an_error_does_not_pass_for_stopped(monkeypatch):
    monkeypatch.setattr("celery.signals.beat_init.receivers", [])
    beat = Service(app, scheduler_cls=app.conf.beat_scheduler)
    beat.scheduler.heartbeat.pulse()
    beat.scheduler.step = lambda now: 1 / 0
    with pytest.raises(ZeroDivisionError):
        beat.start()
    assert Process.objects.get().state == "RUNNING"


def test_rule_with_another_condition_keeps_no_alerts_of_the_old(clock):
    changed = rule("failing")
    ended(schedule(), "FAILED")
    clock.run()
    changed.condition = "broken_schedule"
    changed.save()
    assert not clock.run() and not Alert.objects.exists()


def test_lost_worker_is_missed_until_another_starts(clock):
    rule("silent_process", exclude="beat")
    Worker("steady"), Worker("lost")
    Process.objects.create(pk="beside it", role="alerts", seen_at=clock.now - timedelta(minutes=5))
    Process.objects.update(started_at=clock.now - timedelta(hours=1))
    Process.objects.filter(pk="lost").update(seen_at=clock.now - timedelta(minutes=5))
    clock.run(10)
    assert Alert.objects.open().get().subject == "lost"
    Worker("new")
    clock.run(10)
    assert not Alert.objects.open().exists()


def test_rule_does_not_loop_on_its_own_job(clock):
    rule("failing", type="test.fail")
    worker = Worker()
    ended(schedule(), "FAILED")
    clock.run(10)
    worker.fail(worker.claim(), permanent=True)
    clock.run(200)
    assert Alert.objects.open().count() == 2
    assert Job.objects.filter(type="test.fail").count() == 1


def test_silence_holds_news_back_until_it_ends(clock):
    rule("failing")
    Silence.objects.create(only="back*", ends_at=clock.now + timedelta(seconds=70))
    ended(schedule(), "FAILED")
    assert not clock.run()
    assert len(clock.run()) == 1


def test_deleted_default_rules_stay_deleted(clock):
    checking.create_default_rules(clock.now)
    assert not AlertRule.objects.exists()


def test_log_count_links_to_its_search(clock, admin_client):
    rule("many_logs", query="boom", threshold=2)
    rule("few_logs", query="boom", threshold=2)
    admin_client.post("/api/v1/logs?source=app", "boom\nboom\n", content_type="text/plain")
    checking.check_rules(timezone.now() + timedelta(seconds=2), slow=True)
    alert = Alert.objects.get()
    assert alert.text == "2 matching records in 5m."
    assert admin_client.get(alert.path).status_code == 200


def test_every_alert_is_on_the_panel_as_text_and_links_to_a_page(clock, admin_client):
    for name, kind in all_conditions().items():
        if kind.default_rule:
            rule(name)
    AlertRule.objects.filter(condition="low_disk").update(threshold=2**31 - 1)
    long_ago = clock.now - timedelta(days=1)
    ended(schedule("<b>bold</b>"), "FAILED")
    Schedule.objects.update(problem="Its task is gone.")
    Job.objects.create(type="test.add", status="RUNNING", pid=1, started_at=long_ago)
    Source.objects.create(pattern="/var/log/app.log", created_at=long_ago)
    Message.objects.create(
        channel=Channel.objects.get(), created_at=long_ago, due_at=long_ago, error="Refused."
    )
    clock.run(10)
    assert len({each.rule_id for each in Alert.objects.all()}) == 9
    page = admin_client.get("/").text
    assert "&lt;b&gt;bold" in page and "<b>bold" not in page
    for alert in Alert.objects.all():
        assert f'href="{alert.path}"' in page
        assert admin_client.get(alert.path, follow=True).status_code == 200
    narrow = client_with("view_queue", "view_alert")
    for path in ["/", "/admin/scheduling/alert/", "/api/v1/alerts?open=true"]:
        assert "No worker reads" in narrow.get(path).text and "bold" not in narrow.get(path).text


def test_refused_message_is_retried_and_no_error_holds_the_url(clock, webhook, caplog):
    Channel.objects.update(url=webhook.url)
    rule("failing")
    ended(schedule(), "FAILED", "@everyone look")
    clock.run()
    webhook.status = 503
    [message] = sending.claim_due(clock.now)
    assert not sending.claim_due(clock.now)
    sending.deliver(message, clock.now)
    assert Message.objects.get().error == "The service answered 503."
    webhook.status = 200
    later = clock.now + timedelta(seconds=15)
    sending.deliver(*sending.claim_due(later), later)
    assert "@\u200beveryone" in webhook.received[0]["message"]
    assert "hunter2" not in caplog.text


def test_unforeseen_failure_to_send_is_recorded_like_any_other(clock, settings):
    settings.LOGOPS_EMAIL_URL = "smtp://no..name"
    rule("failing")
    ended(schedule(), "FAILED")
    [message] = clock.run()
    sending.deliver(message, clock.now)
    assert Message.objects.get().error == "Sending failed with UnicodeError."


def test_slack_gets_markup_and_mentions_as_text(clock, webhook, monkeypatch):
    mock = f"http://127.0.0.1:{webhook.server_port}"
    monkeypatch.setattr("apprise.plugins.slack.NotifySlack.webhook_url", mock)
    Channel.objects.update(url="https://hooks.slack.com/services/T000/B000/hunter2")
    rule("failing")
    ended(schedule("<!here>"), "FAILED", "<!channel> <https://example.com|click>")
    [message] = clock.run()
    assert sending.send(message) == ""
    [posted] = map(str, webhook.received)
    assert "&lt;!channel&gt;" in posted and "<" not in posted


@pytest.mark.parametrize(
    ("host", "allowed", "proxies", "start"),
    [
        ("127.0.0.1", ["localhost"], [], "http://127.0.0.1:{}"),
        ("127.0.0.1", ["localhost", "logs.example.com"], ["proxy"], "https://logs.example.com"),
        ("0.0.0.0", ["localhost", "logs.example.com"], [], "http://logs.example.com:{}"),
    ],
)
def test_links_lead_to_where_the_site_is_served(settings, host, allowed, proxies, start):
    settings.ALLOWED_HOSTS, settings.LOGOPS_TRUSTED_PROXIES = allowed, proxies
    web = WebServer("127.0.0.1", 0)
    web.host = host
    assert web.public_url() == start.format(web.port)


@pytest.mark.django_db(transaction=True)
def test_hanging_mail_server_holds_up_no_other_channel(clock, webhook, settings, monkeypatch):
    monkeypatch.setattr("scheduling.alerts.watching.LAST_WORDS_SECONDS", 30)
    Channel.objects.create(name="webhook", url=webhook.url)
    rule("failing")
    ended(schedule(), "FAILED")
    clock.run()
    watcher = Watcher()
    with socket.create_server(("127.0.0.1", 0)) as mute:
        settings.LOGOPS_EMAIL_URL = f"smtp://127.0.0.1:{mute.getsockname()[1]}"
        watcher.step(clock.now)
        wait_until(lambda: webhook.received)
    watcher.finish()
    mail = Message.objects.get(channel__name="team")
    assert mail.error and mail.due_at < clock.now + timedelta(seconds=15)


def test_heartbeat_url_is_called_and_never_logged(webhook, settings, caplog):
    settings.LOGOPS_HEARTBEAT_URL = webhook.url.replace("json", "http")
    call_heartbeat_url()
    webhook.status = 500
    call_heartbeat_url()
    assert len(webhook.received) == 1
    assert "500" in caplog.text and "hunter2" not in caplog.text


def test_channel_is_tested_by_a_superuser_and_its_url_never_shown(admin_client, webhook):
    admin_client.post("/admin/scheduling/channel/add/", {"name": "hook", "url": webhook.url})
    channel, viewer = Channel.objects.get(), client_with("view_channel")
    test = {"action": "test", "_selected_action": channel.pk}
    for client in (viewer, admin_client):
        client.post("/admin/scheduling/channel/", test)
        page = client.get(f"/admin/scheduling/channel/{channel.pk}/change/")
        assert page.status_code == 200 and "hunter2" not in page.text
    assert len(webhook.received) == 1
    assert "hunter2" not in str(list(AuditEntry.objects.values()))


def test_rule_is_checked_and_needs_the_right_to_define_its_job(admin_client):
    def post(client, **fields):
        body = {"name": "mine", "condition": "failing", **fields}
        return client.post("/api/v1/alerts/rules", body, content_type="application/json")

    editor = client_with("add_alertrule", "view_alertrule", "view_job")
    command = {"type": "COMMAND", "payload": {"command": "echo hunter2"}}
    assert post(editor, **command).status_code == 403
    form = {"name": "mine", "condition": "failing", "type": "COMMAND"}
    assert "valid choice" in editor.post("/admin/scheduling/alertrule/add/", form).text
    assert list(post(admin_client, condition="many_logs", query='re:"("').json()) == ["query"]
    assert list(post(admin_client, duration="5m").json()) == ["duration"]
    created = post(admin_client, **command).json()
    assert created["threshold"] == 1
    for path in ["/api/v1/alerts/rules", f"/admin/scheduling/alertrule/{created['id']}/change/"]:
        assert "mine" in editor.get(path).text and "hunter2" not in editor.get(path).text
    assert AuditEntry.objects.get(kind="alert rule").action == "created"
