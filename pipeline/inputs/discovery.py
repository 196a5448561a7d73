"""Finds the files of each source."""

import glob
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from pipeline.inputs.log_file import file_id
from pipeline.inputs.opening import cause
from pipeline.inputs.positions import host_positions
from pipeline.models import Source
from pipeline.paths import earlier_names, is_protected, printable

CLOCK_GRAIN_NS = 2_000_000_000  # Within this time a folder may change again and keep its time.


class Found(NamedTuple):
    source: Source
    path: str
    # The path to file new content under. None: only carry on with content that is already known.
    new_path: str | None


class Scan:
    """One look at the sources' folders. A file belongs to the first source that finds it."""

    def __init__(self, sources: list[Source]) -> None:
        self.started_ns = time.time_ns()
        self.files: dict[str, Found] = {}
        self.errors: dict[int, dict[str, str]] = defaultdict(dict)  # By source, then path.
        self.folder_times: dict[str, int | None] = {}
        for source in sources:
            folders, names = split_pattern(source.pattern)
            for folder in self.folders(folders):
                try:
                    self.look_in(folder, names, source)
                except OSError as error:
                    self.errors[source.pk][str(folder)] = cause(error)

    def is_current(self) -> bool:
        """Whether no file can have appeared, gone or changed its name since."""
        return all(
            modified_ns(folder) == then and abs(self.started_ns - (then or 0)) > CLOCK_GRAIN_NS
            for folder, then in self.folder_times.items()
        )

    def folders(self, pattern: Path) -> list[Path]:
        """Return the matching folders, noting the time of each in which another might appear."""
        if not glob.has_magic(str(pattern)):
            found = [pattern]
        elif pattern.name == "**":
            found = [below for top in self.folders(pattern.parent) for below in tree(top)]
        else:
            found = [
                parent / name
                for parent in self.folders(pattern.parent)
                for name in sorted(glob.glob(f"{pattern.name}/", root_dir=parent))  # noqa: PTH207
            ]
        self.folder_times |= {str(folder): modified_ns(str(folder)) for folder in found}
        return found

    def look_in(self, folder: Path, names: str, source: Source) -> None:
        if is_protected(folder):
            return
        exclusions = [line.strip() for line in source.exclude.splitlines() if line.strip()]
        others: dict[str, str] = {}
        for name in sorted(os.listdir(folder)):  # noqa: PTH208
            path = str(folder / name)
            if is_excluded(path, exclusions):
                continue
            try:
                status = os.stat(path)  # noqa: PTH116
            except OSError:
                continue  # A link to nothing, or rotation has just taken it.
            if not S_ISREG(status.st_mode):
                continue
            original = next((n for n in (name, *earlier_names(name)) if fits(n, names)), None)
            if original is None:
                others[file_id(status)] = path
            elif original == name:
                self.add(file_id(status), Found(source, path, path))
            elif not is_excluded(str(folder / original), exclusions):
                # What was rotated away since the source was added is the source's, glob or not.
                recent = status.st_mtime >= source.created_at.timestamp()
                new_path = str(folder / original) if recent else None
                self.add(file_id(status), Found(source, path, new_path))
        if others:  # One of them may be a file that was being read, under a name of any kind.
            known = host_positions().filter(
                path__startswith=printable(str(folder)), file_id__isnull=False
            )
            for known_id, path in known.values_list("file_id", "path"):
                if (
                    known_id in others
                    and Path(path).parent == folder
                    and fits(Path(path).name, names)
                    and not is_excluded(path, exclusions)
                ):
                    self.add(known_id, Found(source, others[known_id], None))

    def add(self, key: str, found: Found) -> None:
        # A source whose own glob fits comes before one that only traces the file's rotation.
        rival = self.files.get(key)
        if rival is None or (rival.new_path != rival.path and found.new_path == found.path):
            self.files[key] = found


def split_pattern(pattern: str) -> tuple[Path, str]:
    """Return the pattern of the folders, and that of the names in them."""
    path = Path(glob.escape(pattern) if os.path.lexists(pattern) else pattern)
    if path.name == "**":
        return path, "*"
    if pattern.endswith("/") or os.path.isdir(pattern):  # noqa: PTH112
        return path / "**", "*"
    return path.parent, path.name


def tree(top: Path) -> Iterator[Path]:
    """Yield a folder and those below it. Hidden ones are left out, and links, which may loop."""
    yield top
    for parent, folders, _ in os.walk(top):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and not Path(parent, name).is_symlink()
        )
        yield from (Path(parent, name) for name in folders)


def fits(name: str, pattern: str) -> bool:
    # As in a shell, a wildcard passes over hidden files, such as rsync's unfinished copies.
    return fnmatchcase(name, pattern) and (name[0] != "." or pattern[0] == ".")


def is_excluded(path: str, exclusions: list[str]) -> bool:
    """Whether an exclusion fits the path, a folder above it, or the name of either."""
    return any(
        fnmatchcase(f"{path}/", f"{'' if pattern[0] == '/' else '*/'}{pattern.rstrip('/')}/*")
        for pattern in exclusions
    )


def modified_ns(folder: str) -> int | None:
    try:
        return os.stat(folder).st_mtime_ns  # noqa: PTH116
    except OSError:
        return None
