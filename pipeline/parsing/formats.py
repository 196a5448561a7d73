"""The formats that are recognised by themselves. A line has the first one that it fits.

Patterns are in the syntax of Rust's `regex`, and match at the start of a line. The groups `time`,
`level` and `message` fill those parts of the record, and any other group is a field. `_extra` is
more fields as JSON, and `_fragment` says that the stream's next line goes on with this one.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import polars as pl

from pipeline.parsing.access import USUAL_START, read_tail
from pipeline.parsing.frame import to_json
from pipeline.parsing.levels import LEVEL_WORDS
from pipeline.parsing.structured import JSON, KEY, LOGFMT, MAX_FIELDS, Syntax
from pipeline.parsing.times import ANY_TIME, CLOCK, ISO_TIME, MONTH, OPENING_TIME, SPACED_ZONE


@dataclass(frozen=True)
class Format:
    name: str
    pattern: str
    refine: Callable[[pl.DataFrame], pl.DataFrame] | None = None  # Reworks the groups.
    multiline: bool = True  # Lines that open no record join this format's.
    envelope: bool = False  # The message is a log line in its turn.
    syntax: Syntax | None = None  # Reads the line's own keys, in place of groups.


_FACILITIES = (
    "kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp audit alert clock "
    "local0 local1 local2 local3 local4 local5 local6 local7"
)
_ELEMENT = re.compile(r'\[([^ "\]]*+)((?:[^"\]]|"(?:[^"\\]|\\.)*+")*+)\]')
_PARAMETER = re.compile(r' ([^ ="]+)="((?:[^"\\]|\\.)*)"')


def _priority(groups: pl.DataFrame) -> pl.DataFrame:
    priority = pl.col("priority").cast(pl.Int64)
    facilities = dict(enumerate(_FACILITIES.split()))
    return groups.with_columns(
        level=(priority % 8).cast(pl.String),
        facility=(priority // 8).replace_strict(facilities, default=None),
    ).drop("priority")


def _structured_data(groups: pl.DataFrame) -> pl.DataFrame:
    def as_json(data: str) -> str | None:
        fields = {
            f"{element}.{name}": re.sub(r'\\(["\\\]])', r"\1", value)
            for element, parameters in _ELEMENT.findall(data)
            for name, value in _PARAMETER.findall(parameters)
        }
        return to_json(dict(islice(fields.items(), MAX_FIELDS)))

    known = {data: as_json(data) for data in groups["_extra"].unique()}
    extra = pl.col("_extra").replace_strict(known, return_dtype=pl.String)
    return _priority(groups).with_columns(extra)


def _nginx_error(groups: pl.DataFrame) -> pl.DataFrame:
    request = (
        ", client: (?P<client>[^,]+), server: [^,]*"
        '(?:, request: "(?P<method>[A-Z]+) (?P<path>[^ ]+))?'
    )
    return groups.hstack(groups["message"].str.extract_groups(request).struct.unnest())


def _lone_thread(groups: pl.DataFrame) -> pl.DataFrame:
    """Of two names in brackets the first is the application's, but one alone is the thread's."""
    has_two = pl.col("thread").str.contains("[^0-9a-f -]")  # A trace's id is no name.
    thread = pl.when(has_two).then("thread").otherwise("app")
    return groups.with_columns(pl.when(has_two).then("app"), thread)


def _later_level(groups: pl.DataFrame) -> pl.DataFrame:
    found = pl.col("message").str.head(100).str.extract(MARKED_LEVEL, 0)
    return groups.with_columns(level=found.str.extract("([A-Za-z]+)[^A-Za-z]*$"))


_UPPER = "|".join(sorted(map(str.upper, LEVEL_WORDS), key=len, reverse=True))
_ANY_CASE = f"{_UPPER}|{_UPPER.lower()}|{_UPPER.title()}"
LEVEL = f"(?P<level>{_UPPER})"
ANY_LEVEL = f"(?P<level>{_ANY_CASE})"
# Among other words, a level must be in capitals or set apart: "no error found" states none.
MARKED_LEVEL = (
    r"(?:\.error[\]\[|: ]+)?"  # The end of a logger's name, such as uvicorn.error.
    rf"(?-u:\b)(?:{_UPPER})(?-u:\b)|(?:[\[<|.]|PHP|^[!-~]+[:\]]) ?(?:{_ANY_CASE}) *[\]>|:]"
    "|PHP (?:Fatal|Parse error)"
)
TIME = f"(?P<time>{ISO_TIME})"
MESSAGE = "(?P<message>.*)"
PID = "(?P<pid>[0-9]+)"
WORD = "[!-~]+"
ADDRESS = "[0-9A-Za-z_:][0-9A-Za-z_.:%-]*"
WEB_DATE = f"[0-9]{{1,2}}/{MONTH}/[0-9]{{4}}[: ]"
WEB_TIME = rf"\[(?P<time>{WEB_DATE}[^\]]+)\]"
REQUEST = (
    r'"(?:(?P<method>[A-Z_-]+) (?P<path>(?:[^"\\]|\\.)+?)(?: (?P<protocol>[A-Z]+/[0-9.]+))?'
    r'|(?P<request>(?:[^"\\]|\\.)*))"'
)
RESPONSE = "(?P<status>[0-9]{3}) (?P<bytes>[0-9]+|-)(?P<tail>.*)"
PRIORITY = "<(?P<priority>[0-9]{1,3})>"
BSD_TIME = rf"{MONTH} +[0-9]{{1,2}} (?:[0-9]{{4}} )?{CLOCK}"
RFC_TIME = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}T{CLOCK}(?:Z|[+-][0-9]{{2}}:?[0-9]{{2}})"
HOST = "(?P<host>[0-9A-Za-z_.:-]*[0-9A-Za-z])"
TAG = rf"(?P<app>[!-9;-Z\\-~]+(?: [0-9A-Za-z ]+?)??)(?:\[{PID}\](?: \([^)]*\))?:?|:)(?: +|$)"
ONE_WORD_TAG = rf"(?P<app>[!-9;-Z\\-~]+)(?:\[{PID}\])?:(?: +|$)"
POSTGRESQL_LEVEL = (
    "(?P<level>LOG|ERROR|FATAL|PANIC|WARNING|NOTICE|INFO|DEBUG[1-5]?"
    "|DETAIL|HINT|STATEMENT|CONTEXT|QUERY|LOCATION):  "
)
POSTGRESQL_TIME = rf"[0-9-]{{10}} [0-9:]{{8}}(?:\.[0-9]+)?{SPACED_ZONE}"
THREAD = r"[!-\\^-~][ -\\^-~]*"
EPOCH = r"1[0-9]{9}(?:[0-9]{3})?(?:\.[0-9]+)?|1\.[0-9]+e\+09"
MINUTE = "[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}"
OPEN, CLOSE = r"[\[(<]?", r"[\])>]?"
GAP = r"[\t |:,\[\]<>()-]"

USUAL_ACCESS = Format("access", f"{USUAL_START} {RESPONSE}", read_tail, multiline=False)

# fmt: off
FORMATS = (
    USUAL_ACCESS,
    Format("json", r'[ \t]*\{\s*["}]', syntax=JSON, multiline=False),
    Format(
        "audit",
        rf"(?:node=(?P<host>{WORD}) )?type=(?P<type>{WORD}) "
        rf"msg=audit\((?P<time>[0-9.]+):(?P<serial>[0-9]+)\): ?{MESSAGE}",
        multiline=False,
    ),
    Format(
        "logfmt",
        rf'{KEY}=(?:"(?:[^"\\]|\\.)*"|[^ "]*)(?: +{KEY})* +{KEY}=',
        syntax=LOGFMT, multiline=False,
    ),
    Format(
        "cri",
        rf"(?P<time>{RFC_TIME}) (?P<stream>stdout|stderr) (?P<_fragment>[PF])(?: |$){MESSAGE}",
        lambda groups: groups.with_columns(_fragment=pl.col("_fragment") == "P"),
        multiline=False, envelope=True,
    ),
    Format(
        "syslog",
        rf"(?:[0-9]+ )?{PRIORITY}1 (?P<time>{WORD}) (?P<host>{WORD}) (?P<app>{WORD}) "
        rf'(?P<pid>{WORD}) (?P<msgid>{WORD}) (?P<_extra>-|(?:\[(?:[^"\]]|"(?:[^"\\]|\\.)*")*\])+|)'
        rf" ?\x{{feff}}?{MESSAGE}",
        _structured_data, envelope=True,
    ),
    Format(
        "syslog",
        rf"{PRIORITY} ?(?:(?P<time>{BSD_TIME}|{RFC_TIME}):? (?:{HOST} )?)?(?:{ONE_WORD_TAG})?"
        + MESSAGE,
        _priority, envelope=True,
    ),
    Format(
        "access",
        rf'(?:(?P<host>{ADDRESS}) )?"?(?P<client>{ADDRESS})(?:(?:, ?{ADDRESS})+"?(?: {ADDRESS})?)?'
        rf'"? {WORD} (?P<user>[^ ]+) \[(?P<time>{WEB_DATE}[^\]]+|{RFC_TIME})\] '
        f"{REQUEST} {RESPONSE}",
        read_tail, multiline=False,
    ),
    Format(
        "django",  # runserver does not escape the quotes in a request.
        rf'{WEB_TIME} "(?:(?P<method>[A-Z_-]+) (?P<path>.+?)(?: (?P<protocol>[A-Z]+/[0-9.]+))?'
        rf'|(?P<request>.*?))" {RESPONSE}',
        read_tail, multiline=False,
    ),
    Format(
        "haproxy",
        rf"(?P<client>{ADDRESS}):[0-9]+ {WEB_TIME} (?P<frontend>{WORD}) (?P<backend>[^ /]+)/"
        rf"(?P<server>{WORD}) (?P<timers>[0-9/+-]+) (?:(?P<status>-?[0-9]+) )?\+?(?P<bytes>[0-9]+) "
        rf"(?:{WORD} {WORD} )?(?P<termination>[A-Za-z-]{{2,4}}) [0-9/+]+ [0-9/]+"
        rf"(?: \{{[^}}]*\}})*(?: {REQUEST})?",
        multiline=False,
    ),
    Format(
        "nginx-error",
        rf"(?P<time>[0-9]{{4}}/[0-9]{{2}}/[0-9]{{2}} {CLOCK}) \[(?P<level>[a-z]+)\] "
        rf"{PID}#[0-9]+: (?:\*[0-9]+ )?{MESSAGE}",
        _nginx_error,
    ),
    Format(
        "apache-error",
        rf"\[(?P<time>[A-Z][a-z]{{2}} {MONTH} +[0-9]+ {CLOCK} [0-9]{{4}})\] "
        rf"\[(?:(?P<logger>[0-9a-z_-]*):)?(?P<level>[a-z]+[0-9]?)\] "
        rf"(?:\[pid {PID}(?::tid (?P<thread>[0-9]+))?\] )?"
        rf"(?:\[(?:client|remote) (?P<client>[0-9A-Za-z.:-]+?)(?::[0-9]{{4,5}})?\] )?{MESSAGE}",
    ),
    Format(
        "klog",
        rf"(?P<level>[IWEF])(?P<time>(?:[0-9]{{4}}){{1,2}} {CLOCK}) +{PID} (?P<logger>[^ \]]+)\] ?"
        + MESSAGE,
    ),
    Format(
        "redis",
        rf"(?:\[?{PID}(?:\]|:(?P<role>[MSCX])) )?"
        rf"(?P<time>[0-9]{{1,2}} {MONTH} (?:[0-9]{{4}} )?{CLOCK}) (?P<level>[.*#-]) {MESSAGE}",
    ),
    Format(
        "redis",  # With the other values of log-timestamp-format.
        rf"{PID}:(?P<role>[MSCX]) (?P<time>{ISO_TIME}|[0-9]{{13}}) (?P<level>[.*#-]) {MESSAGE}",
    ),
    Format("redis", rf"\[?{PID}(?::| \| )signal[ -]handler\]? \((?P<time>[0-9]+)\) {MESSAGE}"),
    Format(
        "java",  # Spring Boot's usual line, in the form that is quickest to match.
        r"(?P<time>[0-9-]{10}[T ][0-9:]{8}\.[0-9]+(?:Z|[+-][0-9:]+)?) +(?P<level>[A-Z]{4,5}) "
        rf"{PID} --- \[ *(?P<app>{THREAD})\] (?:\[ *(?P<thread>{THREAD})\] )?"
        rf"(?P<logger>[A-Za-z.][!-~]*) +: {MESSAGE}",
        _lone_thread,
    ),
    Format(
        "postgresql",  # Its zone sets it apart from a program that quotes the server's error.
        rf"(?:< ?|\[[0-9]+\][ :]+)?(?P<time>{POSTGRESQL_TIME})(?:[^\[]*?\[{PID}[\]-])?"
        r"(?:[ -~]*?[ :>\]])??(?:(?:user=)?(?P<user>[0-9A-Za-z_]+)(?:@|,db=)"
        r"(?P<database>[0-9A-Za-z_-]+)(?:,[!-~]*)? )?"
        rf"{POSTGRESQL_LEVEL}{MESSAGE}",
    ),
    Format(
        "java",  # Spring Boot
        rf"{TIME} +{LEVEL} (?:\[[^\]]*\] )?{PID} --- (?:\[(?P<app>[^\]]*)\] )??"
        rf"\[ *(?P<thread>[^\]]*)\] (?:\[[0-9a-f -]*\] )?(?P<logger>{WORD}) *: {MESSAGE}",
    ),
    Format(
        "java",  # logback's and Log4j's usual layout
        r"(?P<time>[0-9]{2}(?:[0-9]{2}-[0-9-]{5}[T _][0-9]{2})?:[0-9:]{5}(?:[.,][0-9]+)?"
        r"(?:Z|[+-][0-9:]+)?) +\[(?P<thread>[^\]]*)\] +(?P<level>[A-Z]{4,7}) +"
        rf"(?P<logger>{WORD}) +(?:--?|:) {MESSAGE}",
    ),
    Format(
        "java",
        rf"{TIME} +{LEVEL} +\[ *(?P<thread>[^\]]*?) *\] (?P<logger>[A-Za-z][0-9A-Za-z_.$]*)"
        rf"(?: +-| *:) {MESSAGE}",
    ),
    Format(
        "java",  # Elasticsearch
        rf"\[{TIME}\]\[{LEVEL} *\]\[(?P<logger>[^ \]]+) *\] ?{MESSAGE}",
    ),
    Format("gunicorn", rf"\[{TIME}\] \[{PID}\] \[{LEVEL}\] {MESSAGE}"),
    Format("celery", rf"\[{TIME}: {LEVEL}/(?P<process>[^\]]+)\] ?{MESSAGE}"),
    Format("python", rf"{TIME} - (?P<logger>{WORD}) - {LEVEL} - {MESSAGE}"),
    Format(
        "general",
        rf"{OPEN}(?P<time>{OPENING_TIME}|{CLOCK}|{MINUTE}|{EPOCH}){GAP}+{ANY_LEVEL}"
        rf"(?: *[\]>)|:]+|[\t ]|$)[\t ]*(?:[|-] +)?{MESSAGE}",
    ),
    Format(
        "syslog",  # The usual line, again in the form that is quickest to match.
        r"(?P<time>[A-Z][a-z]{2} [ 0-3][0-9] [0-9:]{8}) (?P<host>[0-9A-Za-z_.-]+) "
        rf"(?P<app>[!-9;-Z\\-~]+)(?:\[{PID}\])?: {MESSAGE}",
        envelope=True,
    ),
    Format("syslog", rf"(?P<time>{BSD_TIME}) (?:{HOST} )?(?:{TAG})?{MESSAGE}", envelope=True),
    Format("syslog", rf"(?P<time>{RFC_TIME}) {HOST} {ONE_WORD_TAG}{MESSAGE}", envelope=True),
    Format(
        "postgresql",  # Any other prefix with a time, and with no word that could be a level.
        rf"(?:[!-@\[-~]* ){{0,3}}(?P<time>{POSTGRESQL_TIME}|{ISO_TIME}|1[0-9]{{9}}\.[0-9]{{3}})"
        rf"(?: \[{PID}\])?(?:[A-Z]{{0,2}}[ -@\[-~])+?{POSTGRESQL_LEVEL}{MESSAGE}",
    ),
    Format("general", rf"{TIME}(?: +\[[^\]]*\])+ +{LEVEL} +{MESSAGE}"),  # However long those are.
    # A letter is a level only in a known layout: here etcd's, Telegraf's and MongoDB's.
    Format("general", rf"{TIME} (?P<level>[DIWEF])(?: \||!| +(?:[A-Z_]+|-) +\[[^\]]*\]) {MESSAGE}"),
    Format(
        "general",
        rf"{OPEN}(?P<time>{OPENING_TIME}){CLOSE}[\t :,]*(?:[|-] +)?{MESSAGE}",
        _later_level,
    ),
    Format(
        "access",  # uWSGI
        r"(?:\{[^}]*\} )*"
        rf"\[pid: {PID}\|[^\]]*\] (?P<client>[^ ]*) \((?P<user>[^)]*)\) \{{[^}}]*\}} "
        r"\[(?P<time>[^\]]+)\] (?P<method>[A-Z]+) (?P<path>[^ ]+) => generated (?P<bytes>[0-9]+) "
        r"bytes in (?P<msecs>[0-9]+) msecs (?:via [^ ]+ )?\((?P<protocol>[^ ]+) (?P<status>[0-9]+)",
        multiline=False,
    ),
    Format(
        "access",  # Squid
        rf"(?P<time>[0-9]{{10}}\.[0-9]{{3}}) +(?P<msecs>[0-9]+) (?P<client>{ADDRESS}) "
        r"(?P<result>[A-Z_]+)/(?P<status>[0-9]{3}) (?P<bytes>[0-9]+) (?P<method>[A-Z_-]+) "
        r"(?P<path>[^ ]+) (?P<user>[^ ]+)",
        multiline=False,
    ),
    Format(
        "access",  # With fields of the operator's own around the time, or cut short.
        rf'(?:(?P<client>{ADDRESS}) |[!#-~]* - )[^"]*?{WEB_TIME}[^"]*"'
        r'(?:(?P<method>[A-Z]+) (?P<path>[^ "]+))?[^"]*?(?:(?: (?P<protocol>HTTP/[0-9.]+)|".*?)?'
        r'" +"?(?P<status>[0-9]{3})"?(?: "?(?P<bytes>[0-9]+|-)"?)?|$|")(?P<tail>.*)',
        read_tail, multiline=False,
    ),
    # HAProxy's failed connections, and nginx's streams.
    Format(
        "general", rf"(?P<client>[0-9a-f]*[.:][0-9a-f.:]+?)(?::[0-9]{{4,5}})? {WEB_TIME} {MESSAGE}"
    ),
    Format(
        "general",
        rf"{OPEN}{ANY_LEVEL}{GAP}+(?P<time>{ANY_TIME}){CLOSE}[\t :,]*(?:[|-] +)?{MESSAGE}",
    ),
    Format("general", rf"[\[<]?(?P<level>[DIWEF])(?: \[?|>)(?P<time>{ANY_TIME})"),
    Format(
        "general",  # MySQL and Hadoop put the year first, in two digits.
        rf"(?P<time>[0-9]{{6}} +(?:{CLOCK}|[0-9]{{6}})) (?:[0-9]+ )?"
        rf"(?:\[?{ANY_LEVEL}\]?|mysqld_safe) {MESSAGE}",
    ),
    # A bare whole number could be anything.
    Format("general", rf"\[(?P<time>1[0-9]{{9}}(?:\.[0-9]+)?)\] {MESSAGE}", _later_level),
    Format("general", rf"(?P<time>1[0-9]{{9}}\.[0-9]{{3,9}}) {MESSAGE}", _later_level),
    # Python's default layout has no time, so one among its words is not the record's.
    Format("plain", rf"{LEVEL}:[A-Za-z_][0-9A-Za-z_.]*:[A-Za-z]+ ", multiline=False),
    # With other text ahead of the time, only a level or a tag shows that the line opens a record.
    Format(
        "general",
        rf"(?:[!-~][ -~]{{0,40}}?)??(?-u:\b){LEVEL}(?:{GAP}[ -~]{{0,60}}?)??{GAP}"
        rf"(?P<time>{ANY_TIME})",
    ),
    Format(
        "general",
        rf"[!-~](?:[ -~]{{0,40}}?{GAP})??(?P<time>{ANY_TIME})(?:{GAP}[ -~]{{0,40}}?)??{GAP}"
        rf"{LEVEL}(?-u:\b)",
    ),
    Format(
        "general",  # The bare tags are those of Debian's own logs.
        rf"(?:\[[!-\\^-~]{{1,40}}\]|update-alternatives|Start-Date:|Log started:) "
        rf"(?P<time>{ANY_TIME})",
    ),
    Format("general", rf"{OPEN}(?P<time>{CLOCK}){CLOSE} [ -~]{{0,60}}?(?-u:\b){LEVEL}(?-u:\b)"),
    Format("plain", rf"{OPEN} ?{ANY_LEVEL} *[\]>:]", multiline=False),
    Format("plain", rf"(?:\[[0-9-]+\] [ -~]*?)?{POSTGRESQL_LEVEL}", multiline=False),
    Format("plain", rf"(?:(?:[0-9]+ +)?\[[^\]]*\] )?{LEVEL}(?:[\t \[]|$)", multiline=False),
)
# fmt: on

FORMAT_NAMES = tuple(sorted({*(each.name for each in FORMATS), "docker", "journald", "w3c"}))


def named(name: str) -> tuple[Format, ...]:
    """The declarations that read a source whose format is given."""
    # These two are kinds of JSON, and HAProxy writes through syslog.
    carrier = {"docker": "json", "journald": "json", "haproxy": "syslog"}.get(name)
    return tuple(each for each in FORMATS if each.name in (name, carrier))
