"""rsyslog reads an access log with imfile and mmnormalize, and stores rows with ompgsql."""

import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from tests.support.services import find_program
from tests.support.waiting import wait_until

TABLE = """
CREATE TABLE logs (
    id bigserial PRIMARY KEY, time timestamptz, client text, username text, method text, path text,
    protocol text, status int, bytes bigint, referrer text, user_agent text, raw text
)
"""
RULES = r"""version=2
rule=:%client:word% %-:word% %user:word% [%time:char-to:]%] "%method:word% %path:word% %protocol:char-to:"%" %status:number% %bytes:number% "%referrer:char-to:"%" "%agent:char-to:"%"
"""  # noqa: E501
FIELDS = "time client user method path protocol status bytes referrer agent"
CONFIG = """
global(workDirectory="{folder}")
module(load="imfile")
module(load="mmnormalize")
module(load="ompgsql")
template(name="row" type="string" option.stdsql="on"
         string="INSERT INTO logs VALUES (DEFAULT, {values}, '%msg%')")
ruleset(name="store" queue.type="FixedArray" queue.size="100000" queue.dequeueBatchSize="4096"
        queue.workerThreads="{workers}" queue.workerThreadMinimumMessages="4096") {{
    action(type="mmnormalize" rulebase="{folder}/rules")
    action(type="ompgsql" server="{to.host}" port="{to.port}" db="{to.dbname}" user="{to.user}"
           pass="unused" template="row")
}}
input(type="imfile" file="{log}" tag="access" ruleset="store")
"""


def seconds_to_store(database: str, log: Path, lines: int, *, workers: int) -> float:
    values = ", ".join(f"'%$!{name}%'" for name in FIELDS.split())
    with tempfile.TemporaryDirectory() as folder, psycopg.connect(database, autocommit=True) as db:

        def answer(query: str) -> int:
            return int(db.execute(query).fetchall()[0][0])

        db.execute(TABLE)
        Path(folder, "rules").write_text(RULES)
        config = Path(folder, "rsyslog.conf")
        config.write_text(
            CONFIG.format(folder=folder, values=values, workers=workers, to=db.info, log=log)
        )
        started = time.monotonic()
        daemon = subprocess.Popen([find_program("rsyslogd"), "-n", "-iNONE", "-f", config])
        try:
            # Counting rows all along would take processor time from the peer.
            wait_until(lambda: answer("SELECT last_value FROM logs_id_seq") >= lines, 600, 0.05)
            seconds = time.monotonic() - started
            wait_until(lambda: answer("SELECT COUNT(status) FROM logs") == lines)
        finally:
            daemon.terminate()
            daemon.wait()
    return seconds
