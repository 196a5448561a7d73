import gzip
import os
import shutil
import warnings
from contextlib import closing, suppress

import pytest

from pipeline.inputs.log_file import LogFile
from pipeline.inputs.opening import zstd
from pipeline.inputs.positions import StalePosition, resume
from pipeline.inputs.readers import FileReader
from pipeline.inputs.sources import watch
from pipeline.models import FilePosition
from pipeline.parsing.parser import Flush, Options
from tests.inputs.conftest import Driven, append, numbered, stored, text


def compress(path, packer=gzip, suffix=".gz"):
    packed = path.with_name(path.name + suffix)
    packed.write_bytes(packer.compress(path.read_bytes()))
    shutil.copystat(path, packed)
    return packed


def test_a_file_truncated_in_place_is_read_from_its_start(collector, source, log):
    append(log, text(numbered(0, 100)))
    collector.run()
    log.write_text(text(numbered(0, 3)))
    collector.run()
    assert stored() == numbered(0, 100) + numbered(0, 3)


def test_a_truncated_file_that_has_outgrown_its_offset_is_read_whole(collector, source, log):
    append(log, text(numbered(0, 100)))
    collector.run()
    log.write_text(text(numbered(0, 60) + numbered(200, 400)))
    collector.run()
    assert stored() == numbered(0, 100) + numbered(0, 60) + numbered(200, 400)


def test_an_unfinished_line_survives_a_truncation_with_no_copy(collector, source, log):
    append(log, "whole\nunfinished")
    collector.run()
    log.write_text("next\n")
    collector.run()
    assert sorted(stored()) == ["next", "unfinished", "whole"]


@pytest.mark.parametrize("count", [2, 100])
def test_copytruncate_and_later_compression_store_nothing_twice(collector, any_glob, log, count):
    append(log, text(numbered(0, count)))
    collector.run()
    append(log, "unread\nsplit by")
    copy = log.with_name("a.log.1")
    copy.write_bytes(log.read_bytes()[:30])
    collector.run()
    append(log, " the copy\n")
    copy.write_bytes(log.read_bytes())
    log.write_text("after\n")
    collector.run()
    compress(copy)
    collector.run()
    copy.unlink()
    collector.run()
    collector.restart()
    collector.run()
    expected = [*numbered(0, count), "unread", "split by the copy", "after"]
    assert sorted(stored(source=str(log))) == sorted(stored()) == sorted(expected)


def test_a_copy_made_before_the_last_lines_were_read_adds_nothing(collector, any_glob, log):
    append(log, text(numbered(0, 100)))
    shutil.copy(log, log.with_name("a.log.1"))
    append(log, text(numbered(100, 105)))
    collector.run()
    log.write_text("")
    collector.run()
    collector.restart()
    collector.run()
    assert stored() == numbered(0, 105)


def test_megabytes_of_nuls_before_a_line_give_only_that_line(collector, source, log):
    with log.open("wb") as file:
        file.seek(20 * 1024 * 1024)
        file.write(b"hello\n")
    collector.run()
    assert stored() == ["hello"]


def recreate_on_the_same_inode(old, new):
    inode = old.stat().st_ino
    old.unlink()
    for number in range(2000):  # Other free inodes may be handed out first.
        (spare := old.with_name(f".{number}")).touch()
        if spare.stat().st_ino == inode:
            return spare.rename(new)
    warnings.warn("This file system did not reuse the inode.", stacklevel=1)
    return new


@pytest.mark.parametrize("name", ["a.log", "b.log"])
@pytest.mark.parametrize("heading", [[], ["the same heading"] * 100], ids=["unlike", "alike"])
def test_a_longer_file_on_a_reused_inode_is_read_whole(collector, source, log, name, heading):
    old, new = heading + numbered(0, 5), heading + numbered(10, 30)
    append(log, text(old))
    collector.run()
    collector.restart()
    append(recreate_on_the_same_inode(log, log.with_name(name)), text(new))
    collector.run()
    assert stored() == old + new


@pytest.mark.parametrize("name", ["a.log.1", "a.log-20250131", "a-2025-01-31.log", "anything"])
def test_a_file_renamed_while_stopped_is_finished(collector, any_glob, log, name):
    append(log, text(numbered(0, 1)))
    collector.run()
    collector.restart()
    append(log, text(numbered(1, 6)))
    log.rename(log.with_name(name))
    append(log, text(numbered(6, 11)))
    collector.run()
    assert sorted(stored(source=str(log))) == sorted(stored()) == numbered(0, 11)


@pytest.mark.parametrize(("packer", "suffix"), [(gzip, ".gz"), (zstd, ".zst")])
def test_generations_compressed_while_stopped_are_read(collector, any_glob, log, packer, suffix):
    append(log, text(numbered(0, 100)))
    collector.run()
    collector.restart()
    for generation, lines in [(2, numbered(100, 150)), (1, numbered(150, 200))]:
        append(log, text(lines))
        os.utime(log, (later := any_glob.created_at.timestamp() + 1, later))
        rotated = log.rename(log.with_name(f"a.log.{generation}"))
        compress(rotated, packer, suffix)
        rotated.unlink()
    append(log, text(numbered(200, 210)))
    collector.run()
    assert sorted(stored()) == numbered(0, 210)


def test_archives_older_than_the_source_are_left_unless_the_glob_fits(collector, source, log):
    archive = log.with_name("a.log.1")
    archive.write_text("old\n")
    os.utime(archive, (0, 0))
    append(log, "new\n")
    collector.run()
    assert stored() == ["new"]


def test_lines_written_to_a_deleted_file_are_still_stored(collector, source, log):
    with log.open("w", buffering=1) as writer:
        writer.write("one\n")
        collector.run()
        log.unlink()
        collector.run()
        writer.write("two\n")
        collector.run()
    assert stored() == ["one", "two"]
    collector.run(120, step=30)
    assert not collector.collector.followers


@pytest.mark.parametrize("shared", [["header"], numbered(0, 100)], ids=["a line", "kilobytes"])
def test_files_that_start_alike_are_both_complete(collector, source, log, folder, shared):
    other = folder / "b.log"
    append(log, text(shared))
    collector.run()
    append(other, text(shared))
    collector.run()
    append(log, "a\n")
    append(other, "b\n")
    collector.run()
    assert stored(source=str(log)) == [*shared, "a"]
    assert stored(source=str(other)) == [*shared, "b"]


def test_generations_with_the_same_text_are_each_stored(collector, any_glob, log):
    for _ in range(3):
        append(log, "backup done\n")
        collector.run()
        log.replace(log.with_name("a.log.1"))
        collector.run()
    assert stored() == ["backup done"] * 3


def test_a_file_replaced_by_a_longer_version_goes_on(collector, source, log, folder):
    append(log, text(numbered(0, 3)))
    collector.run()
    (folder / ".draft").write_text(text(numbered(0, 6)))
    (folder / ".draft").replace(log)
    collector.run()
    assert stored() == numbered(0, 6)


def test_a_remount_with_new_device_numbers_stores_nothing_again(collector, source, log):
    append(log, "one\n")
    collector.run()
    collector.restart()
    FilePosition.objects.update(file_id=f"0:{log.stat().st_ino}")
    collector.run()
    assert stored() == ["one"]


def test_a_link_is_followed_when_it_moves(collector, folder):
    watch(f"{folder}/current")
    for name in ("monday", "tuesday"):
        append(folder / name, f"{name}\n")
        (folder / "current").unlink(missing_ok=True)
        (folder / "current").symlink_to(name)
        collector.run()
    assert stored() == ["monday", "tuesday"]


def test_two_collectors_never_store_a_line_twice(collector, any_glob, log):
    with closing(Driven()) as other:
        for round in range(6):
            append(log, text(numbered(round * 50, round * 50 + 50)))
            if round == 3:
                shutil.copy(log, log.with_name("a.log.1"))
                log.write_text("")
            for each in (collector, other) if round % 2 else (other, collector):
                each.run(1)
    assert sorted(stored()) == numbered(0, 300)


@pytest.mark.parametrize("count", [2, 100])
def test_copytruncate_before_the_first_batch_is_stored_repeats_nothing(
    collector, source, log, count
):
    append(log, text(numbered(0, count)))
    with closing(LogFile(str(log))) as file:
        slow = FileReader(file, resume(file, new_path=str(log)), "", Options())
        batch, _ = slow.cut(Flush.ALL)
        shutil.copy(log, log.with_name("a.log.1"))
        log.write_text("")
        collector.run()
        with suppress(StalePosition):
            slow.commit(batch)
    assert stored() == numbered(0, count)
