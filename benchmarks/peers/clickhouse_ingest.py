"""ClickHouse stores an access log's lines and fields. Arguments: the log, and a data folder."""

import sys

from chdb.session import Session

PATTERN = r'^(\S+) \S+ (\S+) \[([^\]]+)\] "(\S+) (\S+) ([^"]+)" (\d+) (\d+|-) "([^"]*)" "([^"]*)"'
TABLE = """
CREATE TABLE logs (
    time DateTime('UTC') CODEC(ZSTD), level LowCardinality(String) CODEC(ZSTD),
    client String CODEC(ZSTD), user String CODEC(ZSTD),
    method LowCardinality(String) CODEC(ZSTD), path String CODEC(ZSTD),
    protocol LowCardinality(String) CODEC(ZSTD), status UInt16 CODEC(ZSTD),
    bytes UInt64 CODEC(ZSTD), referrer String CODEC(ZSTD), user_agent String CODEC(ZSTD),
    raw String CODEC(ZSTD)
) ENGINE = MergeTree ORDER BY time
"""
INSERT = """
INSERT INTO logs
WITH extractGroups(line, {pattern:String}) AS part, toUInt16(part[7]) AS status
SELECT parseDateTime(part[3], '%d/%b/%Y:%H:%i:%S %z', 'UTC'),
    multiIf(status >= 500, 'error', status >= 400, 'warning', 'info'),
    part[1], part[2], part[4], part[5], part[6], status, toUInt64OrZero(part[8]),
    part[9], part[10], line
FROM file({log:String}, LineAsString)
SETTINGS max_insert_threads = 2
"""

if __name__ == "__main__":
    log, folder = sys.argv[1:]
    with Session(folder) as session:
        session.query(TABLE)
        session.query(INSERT, params={"log": log, "pattern": PATTERN.replace("\\", "\\\\")})
        print(session.query("SELECT countIf(status > 0) FROM logs", "CSV"))
