"""ClickHouse's Kafka engine, in chDB: each block that it reads is stored as an `approx_top_kState` per minute.

Outside a server the engine feeds no materialized view, so a loop runs the view's query, a block at a time.
The engine has no exactly-once mode without ClickHouse Keeper.
"""
# pyright: reportMissingImports=false

import sys

from chdb.session import Session

broker, topic, run_id, partitions = sys.argv[1:]
TOP_K = "(100, 2000)"  # the capacity that topstream has for this k

session = Session("data")
session.query(f"""
    SET stream_like_engine_allow_direct_select = 1, max_threads = 1;

    CREATE TABLE events (ts UInt64, url String) ENGINE = Kafka('{broker}', '{topic}', '{run_id}', 'JSONEachRow')
    SETTINGS kafka_commit_on_select = 1, kafka_flush_interval_ms = 1000, input_format_json_ignore_unnecessary_fields = 1;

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
        SELECT ts - ts % 60000 AS start_ms, groupBitOr(bitShiftLeft(toUInt64(1), _partition)), count(),
               approx_top_kState{TOP_K}(url)
        FROM events GROUP BY start_ms
    """)
    passed = f"SELECT start_ms FROM minutes GROUP BY start_ms HAVING bitCount(groupBitOr(partitions)) = {partitions}"
    watermark_ms = int(str(session.query(f"SELECT max(start_ms) FROM ({passed})", "CSV")))
    if watermark_ms > published_ms:
        session.query(f"""
            INSERT INTO results SELECT start_ms, sum(total), arrayJoin(approx_top_kMerge{TOP_K}(top)).item
            FROM minutes WHERE start_ms >= {published_ms} AND start_ms < {watermark_ms} GROUP BY start_ms
        """)
        published_ms = watermark_ms
