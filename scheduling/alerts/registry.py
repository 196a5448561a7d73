"""The conditions that a rule can watch. An app adds its own in a module named `alerts`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from django.utils.module_loading import autodiscover_modules

if TYPE_CHECKING:
    from scheduling.models import AlertRule

BY_NAME = {"only": "", "exclude": ""}  # The parameters of a condition whose subjects have names.


class Finding(NamedTuple):
    key: str  # The same for as long as the trouble is. MODEL:PK for a row that can be disabled.
    subject: str  # The name that rules and silences match.
    text: str
    path: str  # The page that shows the trouble.
    cause: str = ""  # The key of an alert that, if it is open, says all that this one would.


Find = Callable[["AlertRule", datetime], Iterable[Finding]]


@dataclass(frozen=True)
class Condition:
    id: str
    label: str
    find: Find
    needs: str  # The permission to see its alerts.
    parameters: dict[str, Any]  # The fields of a rule that it reads, with their defaults.
    shortest: timedelta = timedelta(seconds=1)
    # The mere passing of time meets it, so time in which logops was not running must not count.
    timed: bool = False
    slow: bool = False  # Checked less often, and apart from the others.
    # Every host checks it for itself, and this gives the key of the one finding that it may have.
    local_key: Callable[[], str] | None = None
    check: Callable[["AlertRule"], None] | None = None
    default_rule: dict[str, Any] | None = None


_conditions: dict[str, Condition] = {}


def condition(id: str, label: str, **traits: Any) -> Callable[[Find], Find]:
    def register(find: Find) -> Find:
        _conditions[id] = Condition(id, label, find, **traits)
        return find

    return register


@cache
def all_conditions() -> dict[str, Condition]:
    import_module("scheduling.alerts.conditions")
    autodiscover_modules("alerts")
    return _conditions


def visible_conditions(may: Callable[[str], bool]) -> list[str]:
    return [each.id for each in all_conditions().values() if may(each.needs)]


def admin_page(model: str, pk: object = None) -> str:
    """Spelled out, as `reverse` would load every view, and Polars with them."""
    return f"/admin/{model}/" if pk is None else f"/admin/{model}/{pk}/change/"
