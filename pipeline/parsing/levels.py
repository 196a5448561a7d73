"""The levels of a record, and how logs spell them."""

LEVELS = ("unknown", "trace", "debug", "info", "warning", "error", "critical")

_WORDS = {
    "trace": "trace trc trce finest finer silly",
    "debug": "debug dbg dbug debg debu fine verbose vrb",
    "info": "info inf information informational notice note success",
    "warning": "warning warn wrn",
    "error": "error err eror erro severe",
    "critical": "critical crit fatal ftl fata alert emerg emergency panic dpanic",
}
# These are levels only where a format has a place for one. The numbers below 8 are syslog's
# severities, and the tens are those of pino and bunyan.
_CODES = {
    "trace": "10 t trace1 trace2 trace3 trace4 trace5 trace6 trace7 trace8",
    "debug": "7 20 d . - debug1 debug2 debug3 debug4 debug5 d1 d2 d3 d4 d5",
    "info": "5 6 30 i * log",
    "warning": "4 40 w #",
    "error": "3 50 e fail exception",
    "critical": "0 1 2 60 f",
}
LEVEL_WORDS = {word: level for level, words in _WORDS.items() for word in words.split()}
SPELLINGS = LEVEL_WORDS | {code: level for level, codes in _CODES.items() for code in codes.split()}
