"""The levels of a record, and how logs spell them."""

LEVELS = ("unknown", "trace", "debug", "info", "warning", "error", "critical")

_WORDS = {
    "trace": "trace trc finest finer silly",
    "debug": "debug dbg dbug debu fine verbose vrb debug1 debug2 debug3 debug4 debug5",
    "info": "info inf information informational notice note success",
    "warning": "warning warn wrn",
    "error": "error err eror erro severe fail exception",
    "critical": "critical crit fatal ftl fata alert emerg emergency panic dpanic",
}
LEVEL_WORDS = {word: level for level, words in _WORDS.items() for word in words.split()}

# Indexed by syslog's severity number.
SEVERITIES = ("critical", "critical", "critical", "error", "warning", "info", "info", "debug")
