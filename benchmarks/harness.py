"""What the benchmarks share. The servers are the tests' own, with fsync on."""

import compileall
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tests.support.site import Site


@contextmanager
def new_site(**settings: str) -> Iterator[Any]:
    for package in ("logops", "pipeline", "scheduling"):
        compileall.compile_dir(package, quiet=1)  # As installing does, and as the peers are.
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder), LOGOPS_TASK_MODULES="benchmarks.tasks", **settings)
        with closing(site):
            site.run("migrate")
            yield site


def inside(site: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a fresh process that has Django set up on the site's data."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, initializer=_set_up, initargs=[site.env]) as pool:
        return pool.submit(function, *arguments).result()


def _set_up(environment: dict[str, str]) -> None:
    from logops.cli import load_django

    os.environ.update(environment)
    load_django()


@contextmanager
def running(*arguments: str, **environment: str) -> Iterator[None]:
    """Run `python -m ...` for the length of the block."""
    process = subprocess.Popen(
        [sys.executable, "-m", *arguments],
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def percentile(values: list[float], percent: float) -> float:
    return sorted(values)[min(int(len(values) * percent / 100), len(values) - 1)]


def report(label: str, figure: str) -> None:
    print(f"{label:<68} {figure}", flush=True)
