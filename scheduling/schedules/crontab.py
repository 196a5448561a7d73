"""Reads a crontab as Debian cron does."""

import pwd
import re
import shutil
import unicodedata
from dataclasses import dataclass, field
from pathlib import PurePath

from scheduling.triggers.cron import parse_cron

MAX_CRONTAB_BYTES = 1024 * 1024
MAX_VARIABLES = 200
DEFAULT_VARIABLES = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}
VARIABLE = re.compile(r"""(["']?)(?P<name>[^\s="'@*]+)\1\s*=\s*(?P<value>.*)""")
ENTRY = re.compile(r"(?P<cron>@\S+|[-\d*]\S*(?:\s+\S+){4})\s+(?P<text>.+)")
DEBIAN_TERM = re.compile(r"(\*|\w+-\w+)(/\d+)?|\d+|[a-zA-Z]{3}")
QUOTED = re.compile(r"""\\.|'[^']*'?|"(?:\\.|[^"\\])*"?""")
ACCOUNT = re.compile(r"[A-Za-z_][\w.-]*")
SHELL_WORDS = {"cd", "command", "eval", "exec", "export", "for", "if", "set", "source", "umask"}
# What a command may begin with, before it gets to the program that does the work.
PRELUDES = {*SHELL_WORDS, "test", "sleep", "mkdir"}
SCRIPT = re.compile(r"[\w./~$-]+\.(sh|py|php|pl|rb|js)")
RUNNER = re.compile(r"(ba|da|z)?sh|(python|php|perl|ruby|node)[\d.]*|nice|nohup|chronic")
REMARKS = {
    "MAILTO": "No mail is sent: output is kept with each job. Set an alert for failures.",
    "TZ": "TZ reaches the commands but, as in cron, does not move their times. CRON_TZ does.",
    "CRON_TZ": "The times below are in this zone, as in cronie. Debian cron ignores CRON_TZ.",
    "RANDOM_DELAY": "As in Debian cron, RANDOM_DELAY delays nothing. Set a jitter instead.",
}


@dataclass(frozen=True)
class Entry:
    line: int
    cron: str
    text: str  # All that follows the time; in a system crontab, that begins with the user.
    variables: dict[str, str]


@dataclass
class Crontab:
    entries: list[Entry] = field(default_factory=list)
    refused: dict[int, str] = field(default_factory=dict)
    remarks: list[tuple[int, str]] = field(default_factory=list)


def read_crontab(data: bytes) -> Crontab:
    if len(data) > MAX_CRONTAB_BYTES:
        raise ValueError(f"The file is larger than {MAX_CRONTAB_BYTES >> 20} MiB.")
    text = data.decode("utf-8-sig", "surrogateescape")  # A comment may be in any encoding.
    if "\0" in text:
        raise ValueError("The file holds NUL bytes. Save it as UTF-8 text.")
    crontab, variables = Crontab(), DEFAULT_VARIABLES
    for number, raw in enumerate(re.split(r"\r\n?|\n", text), start=1):
        line = raw.strip()
        if not line or line.startswith("#"):
            continue
        try:
            _check_characters(line)
            if variable := VARIABLE.fullmatch(line):
                name, value = variable["name"], _unquote(variable["value"])
                variables = variables | {name: value}
                if value and name in REMARKS:
                    crontab.remarks.append((number, REMARKS[name]))
            elif entry := ENTRY.fullmatch(line):
                _check_time(entry["cron"], entry["text"])
                cron = " ".join(entry["cron"].split())
                crontab.entries.append(Entry(number, cron, entry["text"], variables))
            else:
                raise ValueError("This is neither NAME=value nor five time fields and a command.")
        except ValueError as error:
            crontab.refused[number] = str(error)
        if len(variables) > MAX_VARIABLES:
            raise ValueError(f"The file sets more than {MAX_VARIABLES} variables.")
    return crontab


def _check_characters(line: str) -> None:
    if odd := re.search(r"[^\S \t]|[\x1b\u200b\ufeff]", QUOTED.sub("?", line)):
        name = unicodedata.name(odd[0], "control character").lower()
        raise ValueError(f"It holds an invisible {name}, U+{ord(odd[0]):04X}. Type it again.")


def _unquote(value: str) -> str:
    if not value.startswith(("'", '"')):
        return value
    if value.find(value[0], 1) != len(value) - 1:
        raise ValueError("A quoted value must end at its closing quote, with nothing after it.")
    return value[1:-1]


def _check_time(cron: str, text: str) -> None:
    if cron.lower() == "@reboot":
        raise ValueError("@reboot names no time. Leave it in cron, or make it a service.")
    parse_cron(cron, "unix")
    terms = [] if cron.startswith("@") else re.split(r"[\s,]+", cron)
    if foreign := next((term for term in terms if not DEBIAN_TERM.fullmatch(term)), None):
        raise ValueError(f"Debian cron has no '{foreign}', so what it meant here is unknown.")
    if re.match(r"([\d*?][\d*?/,-]*|(?i:mon|tue|wed|thu|fri|sat|sun)([-,]\w+)*)(\s|$)", text):
        raise ValueError("There is a time field too many: cron has no seconds or years.")


def split_input(text: str) -> tuple[str, str]:
    """The command, and its standard input: what follows the first % that is not escaped."""
    _, command, rest = re.split(r"\A((?:\\.?|[^\\%])*+)%?", text, maxsplit=1)
    # A doubled backslash becomes one in the command, but not in the input.
    stdin = re.sub(r"(\\?)%", lambda match: "%" if match[1] else "\n", rest)
    if stdin and not stdin.endswith("\n"):
        stdin += "\n"
    return re.sub(r"\\([%\\])", r"\1", command), stdin


def has_user_column(entries: list[Entry]) -> bool:
    """Tell a system crontab by its lines. Raise ValueError unless they leave no doubt."""
    lines = {_begins_with_user(entry): entry.line for entry in reversed(entries)}
    verdicts = lines.keys() - {None}
    if entries and len(verdicts) != 1:
        raise ValueError(
            f"Line {lines.get(True) or lines[None]} may or may not name a user before its "
            "command. Give --system if the file has a user column, or else --user."
        )
    return True in verdicts


def _begins_with_user(entry: Entry) -> bool | None:
    word, *rest = entry.text.split(maxsplit=1)
    if not ACCOUNT.fullmatch(word) or not rest or rest[0].startswith(("-", ">", "|", "&")):
        return False
    is_program = word in SHELL_WORDS or bool(shutil.which(word, path=entry.variables["PATH"]))
    is_account = home_of(word) is not None
    return None if is_account == is_program else is_account


def home_of(account: str) -> str | None:
    try:
        return pwd.getpwnam(account).pw_dir
    except KeyError:
        return None


def program_of(command: str) -> str:
    """The name of the program or script. Never an argument or a value, which may be a secret."""
    plain = re.split(r"`|\$[({]|\s#|<<", QUOTED.sub("?", command))[0]
    for step in re.split(r"&&|[;|]", plain):
        words = [word for word in step.strip(" \t({").split() if not re.match(r"\w+=", word)]
        if len(words) > 1 and RUNNER.fullmatch(PurePath(words[0]).name):
            words = words[1:] if SCRIPT.fullmatch(words[1]) else words
        name = PurePath(words[0]).name if words else ""
        if re.fullmatch(r"\w[\w.+-]{0,49}", name) and name not in PRELUDES:
            return name
    return "command"
