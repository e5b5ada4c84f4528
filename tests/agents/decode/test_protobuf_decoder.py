from google.protobuf import descriptor_pb2, text_format
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.decode.oracles import MAPPING, assert_same, outcomes
from tests.agents.decode.samples import ORDER_PATHS, Order, Refund, expected_order, protobuf_decoder
from tests.support.registry import frame, frame_protobuf
from topstream.sketches.native.column import Column

MALFORMED = "the record is malformed Protobuf"
LINES = st.fixed_dictionaries({}, optional={"name": st.text(), "id": st.integers(0, 2**64 - 1)})
FIELDS = {
    "name": st.text(max_size=200),
    "count": st.integers(-(2**63), 2**63 - 1),
    "state": st.integers(0, 2),
    "states": st.lists(st.integers(0, 2), max_size=3),
    "tags": st.lists(st.text(), max_size=3),
    "lines": st.lists(LINES, max_size=3),
    "at": st.fixed_dictionaries({"seconds": st.integers(-(10**9), 10**10), "nanos": st.integers(0, 10**9 - 1)}),
    "note": st.fixed_dictionaries({"value": st.text()}),
    "by": st.dictionaries(st.sampled_from("ab"), LINES),
    "rate": st.floats(),
    "blob": st.binary(),
}
ORDERS = st.recursive(
    st.fixed_dictionaries({}, optional=FIELDS),
    lambda parent: st.fixed_dictionaries({"parent": parent, "count": FIELDS["count"]}),
    max_leaves=2,
).map(lambda fields: Order(**fields).SerializeToString())


def decoded(paths, records, **options):
    return outcomes(protobuf_decoder(paths, **options).decode(Column.of(records)), len(records))


@given(st.lists(ORDERS | ORDERS.map(lambda payload: payload[:-1]) | st.binary(), max_size=5))
def test_agrees_with_parsing_one_by_one(payloads):
    records = [frame(1, b"\0" + payload) for payload in payloads]
    assert_same(decoded(ORDER_PATHS, records), [expected_order(payload) for payload in payloads])


def test_unset_fields_have_their_defaults_or_are_null():
    fields = {"name": "", "count": 0, "state": "NEW", "tags[]": [], "at": None, "note": None, "rate": None}
    assert decoded(list(fields), [frame_protobuf(1, Order())]) == [fields]


def test_well_known_types():
    order = Order(at={"seconds": 2, "nanos": 3_999_999}, note={}, price={"value": b"\xfb\x1e", "scale": 2}, rate=0)
    order.extra.update({"user": {"tags": ["a", 1.0, None, False]}, "n": 0.5})
    fields = {"at": 2003, "note": "", "price": "-12.50", "rate": 0, "extra": MAPPING, "extra.n": 0.5}
    fields["extra.user.tags[]"] = ["a", 1, None, False]
    assert_same(decoded(list(fields), [frame_protobuf(1, order)]), [fields])


def test_message_indexes_choose_the_type():
    records = [
        frame_protobuf(1, Refund(name="refund"), [1]),
        frame_protobuf(1, Order(name="order" * 9999)),
        frame_protobuf(1, Order.Line(name="line"), [0, 0]),
        frame(1, b"\2\0" + Order(name="spelled out").SerializeToString()),
        *(frame_protobuf(1, Order(), indexes) for indexes in ([2], [-1], [1, 0], [0, 1], [0, 2], [0] * 999)),
        *(frame(1, payload) for payload in (b"", b"\1", b"\xfe" * 8 + b"\x7f")),
    ]
    names = ["refund", "order" * 9999, "line", "spelled out"]
    assert decoded(["name"], records) == [{"name": name} for name in names] + [MALFORMED] * 9


def test_deep_nesting_is_refused():
    def nested(levels):
        order = innermost = Order()
        for _ in range(levels):
            innermost = innermost.parent
        innermost.count = 1
        return frame_protobuf(1, order)

    assert decoded(["count"], [nested(90), nested(300)]) == [{"count": 0}, MALFORMED]


def test_proto2():
    text = """message_type { name: "Old" field { name: "a" number: 1 type: TYPE_STRING }
                             field { name: "b" number: 2 type: TYPE_INT32 default_value: "7" } }"""
    file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
    records = [frame(1, b"\0"), frame(1, b"\0\x0a\1\xff\x10\1")]
    assert decoded(["a", "b"], records, file=file) == [{"a": None, "b": 7}, {"a": "\\xff", "b": 1}]
