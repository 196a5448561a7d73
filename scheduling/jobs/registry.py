"""The tasks that this installation's code declares."""

import asyncio
import difflib
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from scheduling.jobs.context import current_job
from scheduling.jobs.options import DEFAULT_OPTIONS, MAX_ATTEMPTS, SYSTEM_QUEUE, read_options
from scheduling.jobs.payloads import Parameters, Payload, to_json
from scheduling.triggers.durations import parse_duration

if TYPE_CHECKING:
    from scheduling.models import Job

TASK_ID = re.compile(r"[\w][\w.:-]{0,199}")
# Celery's own tasks include `celery.map`, which would run any other by name.
INTERNAL_PREFIXES = ("celery.", "logops.")
CELERYS_MAX_RETRIES = 3  # Its default, which says nothing about a task.


@dataclass
class Task:
    """A function that can run as a job. Calling it runs it here and now, untracked."""

    id: str
    function: Callable[..., Any]
    description: str = ""
    options: dict[str, Any] = field(default_factory=DEFAULT_OPTIONS.copy)
    schedule: dict[str, Any] = field(default_factory=dict)
    idempotent: bool = False
    concurrency: int | None = None
    keep_successes: bool = True
    restricted: bool = False
    needs: Sequence[str] = ()
    check: Callable[[Payload], None] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def using(self, **options: Any) -> "Task":
        """The same task with other options for its jobs, such as `priority` or `run_at`."""
        return replace(self, options=self.options | read_options(options))

    def submit(self, /, *args: Any, **kwargs: Any) -> "Job":
        """Submit a job with these arguments, as part of the caller's transaction."""
        from scheduling.jobs.submission import submit

        return submit(self.id, self.parameters.to_payload(args, kwargs), **self.options)

    delay = submit

    def apply_async(
        self,
        args: Sequence[Any] = (),
        kwargs: Payload | None = None,
        *,
        countdown: float | None = None,
        eta: datetime | None = None,
        **options: Any,
    ) -> "Job":
        run_at = timezone.now() + parse_duration(countdown) if countdown else eta
        return self.using(**{"run_at": run_at} | options).submit(*args or (), **kwargs or {})

    @cached_property
    def parameters(self) -> Parameters:
        return _parameters_of(self.function)

    def read_payload(self, payload: Any) -> Payload:
        """The payload as it will be stored. Raise ValidationError if the task could not take it."""
        if not isinstance(payload, Mapping):
            raise ValidationError({"payload": "The payload must be an object of named arguments."})
        try:
            stored: Payload = json.loads(to_json(payload)) if payload else {}
        except ValueError as error:
            raise ValidationError({"payload": f"The payload {error}."}) from None
        values = self.parameters.convert(stored)
        if self.check:
            try:
                self.check(values)
            except ValueError as error:
                raise ValidationError({"payload": str(error)}) from None
        return stored

    def run(self, payload: Payload) -> Any:
        args, kwargs = self.parameters.to_arguments(payload)
        result = self.function(*args, **kwargs)
        return asyncio.run(result) if inspect.iscoroutine(result) else result


@cache
def _parameters_of(function: Callable[..., Any]) -> Parameters:
    # A plain Celery task gets its JSON as it is, as Celery would give it.
    if run := getattr(function, "run", None):
        return Parameters(run, typed=False)
    return Parameters(function, typed=True)


_tasks: dict[str, Task] = {}


def tracked_task(
    task_id: str,
    *,
    description: str = "",
    idempotent: bool = False,
    concurrency: int | None = None,
    keep_successes: bool = True,
    restricted: bool = False,
    needs: str | Sequence[str] = (),
    check: Callable[[Payload], None] | None = None,
    **options: Any,
) -> Callable[[Callable[..., Any]], Task]:
    """Register a function as a task. `options` are its jobs' defaults, and its schedule's
    trigger and policies. docs/tasks.md describes each argument."""
    if not isinstance(task_id, str) or not TASK_ID.fullmatch(task_id):
        raise ImproperlyConfigured('A task needs an id, as in @tracked_task("ads.expire").')
    if concurrency is not None and concurrency < 1:
        raise ImproperlyConfigured(f"Task {task_id}: concurrency must be 1 or more.")
    try:
        defaults = read_options({key: options.pop(key, None) for key in DEFAULT_OPTIONS})
    except ValidationError as error:
        raise ImproperlyConfigured(f"Task {task_id}: {explain(error)}") from None

    def register(function: Callable[..., Any]) -> Task:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ImproperlyConfigured(f"Task {task_id} yields, so a call would not run its body.")
        if (other := _tasks.get(task_id)) and _origin(other.function) != _origin(function):
            raise ImproperlyConfigured(
                f"{_origin(other.function)} and {_origin(function)} both use the id {task_id}."
            )
        _tasks[task_id] = Task(
            id=task_id,
            function=function,
            description=description or _summary(function),
            options=DEFAULT_OPTIONS | defaults,
            schedule=options,
            idempotent=idempotent,
            concurrency=concurrency,
            keep_successes=keep_successes,
            restricted=restricted,
            needs=[needs] if isinstance(needs, str) else needs,
            check=check,
        )
        return _tasks[task_id]

    return register


def _origin(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def _summary(function: Callable[..., Any]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]


@cache
def all_tasks() -> dict[str, Task]:
    """Every task by id: each app's `tasks` module, LOGOPS_TASK_MODULES, and Celery's own kind."""
    from celery import current_app

    autodiscover_modules("tasks")
    for module in settings.LOGOPS_TASK_MODULES:
        try:
            import_module(module)
        except Exception as error:
            raise ImproperlyConfigured(
                f"Cannot import {module} from LOGOPS_TASK_MODULES. {type(error).__name__}: {error}"
            ) from error
    for name, plain in current_app.tasks.items():
        if not name.startswith(INTERNAL_PREFIXES):
            _tasks.setdefault(name, _adopt(plain))
    return _tasks


def built_in_tasks() -> set[str]:
    """logops' own upkeep, as opposed to the team's work."""
    return {task.id for task in all_tasks().values() if task.options["queue"] == SYSTEM_QUEUE}


def _adopt(plain: Any) -> Task:
    """A plain Celery task. Its `retry()` fails the attempt, and so the job's next one follows."""

    def function(*args: Any, **kwargs: Any) -> Any:
        job = current_job()
        facts = {"id": str(job.id), "retries": job.attempt - 1} if job else {}
        plain.push_request(args=args, kwargs=kwargs, **facts)
        try:
            return plain.run(*args, **kwargs)
        finally:
            plain.pop_request()

    function.run = plain.run  # type: ignore[attr-defined]
    options = {"queue": getattr(plain, "queue", None)}
    if plain.max_retries != CELERYS_MAX_RETRIES:
        retries = MAX_ATTEMPTS if plain.max_retries is None else plain.max_retries
        options["max_attempts"] = min(retries + 1, MAX_ATTEMPTS)
    return Task(plain.name, function, _summary(plain.run), DEFAULT_OPTIONS | read_options(options))


def find_task(task_id: Any) -> Task:
    tasks = all_tasks()
    if isinstance(task_id, str) and task_id in tasks:
        return tasks[task_id]
    by_lower_case = {name.lower(): name for name in tasks}
    near = difflib.get_close_matches(str(task_id)[:200].lower(), by_lower_case, n=1)
    hint = f"Did you mean {by_lower_case[near[0]]}?" if near else "See LOGOPS_TASK_MODULES."
    raise ValidationError({"type": f"There is no task {task_id!r:.200}. {hint}"})


def explain(error: ValidationError) -> str:
    """A validation error as one line."""
    if not hasattr(error, "error_dict"):
        return " ".join(error.messages)
    return " ".join(
        ("" if name == "__all__" else f"{name}: ") + " ".join(messages)
        for name, messages in error.message_dict.items()
    )
