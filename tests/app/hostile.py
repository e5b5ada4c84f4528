"""Items that break careless pages and labels."""

HOSTILE_ITEMS = [
    "\udca0",
    "<script>alert(1)</script>",
    '<img src=x onerror="alert(1)">',
    "two\nlines",
    '"} 1\ntopstream_kafka_up 0',
    "it's \\",
    "\x1b[2J",
    "\u202egpj.exe",
    "zero\u200bwidth",
    "trailing ",
    "a&b=c#d+e%",
    "w" * 8000,
    "",
    200,
    "200",
    None,
    "null",
    2**63 - 1,
    2**63 - 2,
]
