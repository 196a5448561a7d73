from hypothesis import assume
from hypothesis import strategies as st

from scheduling.triggers.cron import CronError, parse_cron


def read_or_skip(expression):
    try:
        return parse_cron(expression)
    except CronError as error:
        assume("never fire" not in str(error))
        raise


def firings(cron, after, zone, count):
    times = []
    while len(times) < count and (after := cron.next_after(after, zone)):
        times.append(after)
    return times


def fields(low, high, names=(), extras=(), wrapping=False):
    """A strategy for one cron field."""
    number = st.integers(low, high)
    step = st.integers(1, high)
    pair = st.tuples(number, number)
    span = (pair if wrapping else pair.map(sorted)).map(lambda ends: "{}-{}".format(*ends))
    term = st.one_of(
        number.map(str),
        span,
        st.builds("{}/{}".format, span, step),
        step.map("*/{}".format),
        st.sampled_from(["*", *names, *extras]),
    )
    return st.just("*") | term | st.lists(term, min_size=2, max_size=3).map(",".join)
