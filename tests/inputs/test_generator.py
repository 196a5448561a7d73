from collections import Counter
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from pipeline import tasks
from pipeline.inputs.generator import SharedGenerator, measure_rate
from pipeline.inputs.positions import StalePosition
from pipeline.inputs.statistics import update_statistics
from pipeline.models import Generator, LogRecord, SourceStatistics
from pipeline.samples import FORMATS
from tests.inputs.conftest import append, numbered, text

pytestmark = pytest.mark.django_db


def generate(*arguments):
    call_command("generate", *map(str, arguments))


def run_for(seconds, time_machine, generators):
    time_machine.move_to(timezone.now(), tick=False)
    for tick in range(seconds * 4 + 1):
        for generator in generators:
            generator.step(0)
        if tick % 4 == 0:
            measure_rate(timezone.now())
        time_machine.shift(0.25)


def test_the_generator_is_stopped_at_first():
    SharedGenerator().step(0)
    assert not Generator.load().running
    assert not LogRecord.objects.exists()


@pytest.mark.parametrize("rate", [7, 1000])
def test_two_collectors_keep_one_rate(time_machine, log, rate):
    generate("--start", "--rate", rate, "--output", log)
    run_for(20, time_machine, [SharedGenerator(), SharedGenerator()])
    assert len(log.read_text().splitlines()) == pytest.approx(20 * rate, abs=1)
    assert Generator.load().measured_rate == pytest.approx(rate, rel=0.02)


def test_bursts_multiply_the_rate_at_the_start_of_each_period(time_machine, log):
    bursts = ("--burst-factor=5", "--burst-every=10", "--burst-seconds=2")
    generate("--start", "--rate=20", *bursts, "--format=plain", "--output", log)
    run_for(22, time_machine, [SharedGenerator(), SharedGenerator()])
    whole_seconds = list(Counter(line[:19] for line in log.read_text().splitlines()).items())[1:-1]
    assert len(whole_seconds) >= 20
    for second, records in whole_seconds:
        assert records == pytest.approx(100 if second[-1] in "01" else 20, abs=1)


def test_the_slower_of_two_collectors_stores_nothing():
    generate("--start")
    seen_by_both, now = Generator.load(), timezone.now()
    SharedGenerator().make_due(seen_by_both, now)
    with pytest.raises(StalePosition):
        SharedGenerator().make_due(seen_by_both, now)
    assert LogRecord.objects.filter(source="generator").count() == Generator.load().records == 1


def test_a_pause_shows_as_no_rate_and_brings_no_burst(time_machine, log):
    generate("--start", "--rate=100", "--output", log)
    run_for(2, time_machine, [generator := SharedGenerator()])
    time_machine.shift(3600)
    assert measure_rate(timezone.now()) == 0
    generator.step(0)
    assert Generator.load().records < 750


def test_records_that_make_up_for_a_delay_are_rows_too(time_machine):
    generate("--start", "--rate=20000")
    run_for(0, time_machine, [generator := SharedGenerator()])
    time_machine.shift(2)
    generator.step(0)
    assert LogRecord.objects.count() == Generator.load().records > 1000


def test_measuring_a_stopped_generator_writes_nothing(django_assert_num_queries):
    Generator.load()
    with django_assert_num_queries(1):
        assert measure_rate(timezone.now()) == 0


def test_an_output_that_cannot_be_written_is_shown(folder):
    generate("--start", "--output", folder / "missing" / "a.log")
    SharedGenerator().step(0)
    assert "No such file" in Generator.load().error


def test_a_seed_gives_the_same_file(folder):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        generate("--count=50", "--seed", seed, "--output", folder / name)
    assert (folder / "a").read_text() == (folder / "b").read_text() != (folder / "c").read_text()


@pytest.mark.parametrize("format", [*FORMATS, "mixed"])
def test_every_format_is_read_back_with_its_level_mix(format):
    generate("--count=1000", "--seed=1", "--format", format, "--levels=info=3,error=1")
    levels = Counter(LogRecord.objects.values_list("level", flat=True))
    assert levels["info"] + levels["error"] == 1000
    assert levels["error"] == pytest.approx(250, abs=40)


@pytest.mark.parametrize(
    "option",
    [
        "--rate=0",
        "--rate=nan",
        "--rate=1e9",
        "--levels=loud=1",
        "--count=-1",
        "--burst-factor=nan",
        "--burst-factor=1e6",
        "--burst-seconds=61",
    ],
)
def test_a_bad_setting_is_refused_by_name(option):
    with pytest.raises(CommandError, match=option.split("=")[0]):
        generate(option)


def test_statistics_give_each_source_its_records_and_rate(collector, source, log, caplog):
    append(log, "before\n")
    collector.run()
    update_statistics(start := timezone.now())
    append(log, text(numbered(0, 120)))
    collector.run()
    generate("--count=30")

    summary = update_statistics(start + timedelta(seconds=60))

    rows = SourceStatistics.objects.values_list("name", "records", "rate")
    assert set(rows) == {(str(log), 121, 2), ("generator", 30, 0.5)}
    assert (summary["records"], summary["added"]) == (151, 150)
    assert source.statuses.get().rate == 2
    assert f"Source {log}: 121 records, 120 new, 2 a second" in caplog.messages


def test_the_built_in_tasks_return_what_they_did(transactional_db):
    generate("--count=30")
    assert tasks.update_metrics() == {"rate": 0}
    assert tasks.log_statistics()["records"] == 30
    assert tasks.rotate_cold_files()["records_sealed"] == 30
