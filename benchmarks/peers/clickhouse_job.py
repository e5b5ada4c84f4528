"""ClickHouse's Kafka engine, in chDB: each block that it reads is stored as an `approx_top_kState` per minute.

In chDB the engine feeds no materialized view, so a loop runs the view's query, a block at a time.
The engine has no exactly-once mode without ClickHouse Keeper.
"""
# pyright: reportMissingImports=false

import sys
from pathlib import Path

from chdb.session import Session

broker, topic, run_id, partitions = sys.argv[1:]
TOP_K = "(100, 2000)"  # the capacity that topstream has for this k

Path("config.xml").write_text(
    "<clickhouse><kafka><fetch_queue_backoff_ms>10</fetch_queue_backoff_ms></kafka></clickhouse>"
)
session = Session("data?config-file=config.xml")
# Picking two fields out of a line is cheaper than JSONEachRow.
session.query(f"""
    SET stream_like_engine_allow_direct_select = 1, max_threads = 1;

    CREATE TABLE events (line String) ENGINE = Kafka('{broker}', '{topic}', '{run_id}', 'LineAsString')
    SETTINGS kafka_commit_on_select = 1, kafka_poll_max_batch_size = 150000;

    CREATE TABLE results (start_ms UInt64, total UInt64, item String)
    ENGINE = Kafka('{broker}', '{run_id}.results', 'unused', 'JSONEachRow')
    SETTINGS output_format_json_quote_64bit_integers = 0;

    CREATE TABLE minutes (
        start_ms UInt64,
        partitions SimpleAggregateFunction(groupBitOr, UInt64),
        total SimpleAggregateFunction(sum, UInt64),
        top AggregateFunction(approx_top_k{TOP_K}, String)
    ) ENGINE = AggregatingMergeTree ORDER BY start_ms;
""")

published_ms = 0
while True:
    session.query(f"""
        INSERT INTO minutes
        SELECT intDiv(simpleJSONExtractUInt(line, 'ts'), 60000) * 60000 AS start_ms,
               groupBitOr(bitShiftLeft(toUInt64(1), _partition)), count(),
               approx_top_kState{TOP_K}(simpleJSONExtractString(line, 'url'))
        FROM events GROUP BY start_ms
    """)
    reached = f"SELECT start_ms FROM minutes GROUP BY start_ms HAVING bitCount(groupBitOr(partitions)) = {partitions}"
    watermark_ms = int(str(session.query(f"SELECT max(start_ms) FROM ({reached})", "CSV")))
    if watermark_ms > published_ms:
        session.query(f"""
            INSERT INTO results SELECT start_ms, sum(total), arrayJoin(approx_top_kMerge{TOP_K}(top)).item
            FROM minutes WHERE start_ms >= {published_ms} AND start_ms < {watermark_ms} GROUP BY start_ms
        """)
        published_ms = watermark_ms
