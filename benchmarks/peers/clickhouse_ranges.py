"""ClickHouse, in chDB, keeps `approx_top_kState` per minute and merges ranges of them.

Takes a Parquet file of minutes and items, and ranges of minutes as JSON. Prints each range's seconds and first item.
"""
# pyright: reportMissingImports=false

import json
import sys
import time

from chdb.session import Session

events, top_k, ranges = sys.argv[1:]

session = Session("clickhouse")
session.query(f"""
    CREATE TABLE minutes (minute UInt32, top AggregateFunction(approx_top_k{top_k}, String))
    ENGINE = AggregatingMergeTree ORDER BY minute SETTINGS index_granularity = 16
""")
last = int(str(session.query(f"SELECT max(minute) FROM file('{events}')", "CSV")))
for first in range(0, last + 1, 720):  # in parts, which bounds its memory
    session.query(f"""
        INSERT INTO minutes SELECT minute, approx_top_kState{top_k}(concat('/products/', toString(rank)))
        FROM file('{events}', Parquet, 'minute UInt32, rank Int32')
        WHERE minute >= {first} AND minute < {first + 720} GROUP BY minute
    """)
session.query("OPTIMIZE TABLE minutes FINAL")

for start, stop in json.loads(ranges):
    began_s = time.perf_counter()
    query = f"SELECT approx_top_kMerge{top_k}(top) AS top FROM minutes WHERE minute >= {start} AND minute < {stop}"
    answer = session.query(query, "JSONEachRow")
    print(json.dumps([time.perf_counter() - began_s, json.loads(str(answer))["top"][0]["item"]]))
