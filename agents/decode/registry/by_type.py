"""The records of a block may be of several types: schemas, or the messages of one schema. This decodes such a mix."""

from collections.abc import Callable, Sequence

import numpy as np

from ....sketches.native.column import Bytes, Column, Ints
from ..events import Events, ValueDecoder
from ..paths import Part, gathered
from ..reject_reasons import DECODED, REASON_TEXTS, events_of


def decode_by_type(
    values: Column, types: Ints, reasons: Bytes, paths: Sequence[str], decoder_for: Callable[[int], ValueDecoder | int]
) -> Events:
    """Decodes the records that have no reject reason yet. `decoder_for(type)` gives a decoder, or a reject reason."""
    rows = np.flatnonzero(reasons == DECODED)
    rows = rows[np.argsort(types[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(types[rows], prepend=-1))
    decoded = []
    for rows_of_type in np.split(rows, starts)[1:]:
        decoder = decoder_for(int(types[rows_of_type[0]]))
        if isinstance(decoder, int):
            reasons[rows_of_type] = decoder
            continue
        if len(rows_of_type) == len(values):
            return decoder.decode(values)
        events = decoder.decode(values.take(rows_of_type))
        decoded.append((events.fields, rows_of_type[events.records]))
        for reason, rejected in events.undecodable.items():
            reasons[rows_of_type[rejected]] = REASON_TEXTS.index(reason)
    event_of_record, count = np.cumsum(reasons == DECODED) - 1, int(np.count_nonzero(reasons == DECODED))
    parts = {path: [Part(fields[path], event_of_record[records]) for fields, records in decoded] for path in paths}
    return events_of({path: gathered(path, parts[path], count) for path in paths}, reasons)
