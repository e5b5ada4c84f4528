"""Every fuzz target by name, and the loop that runs one."""

import faulthandler
import logging
import random
import time

from tests.fuzz.addresses import address_cases
from tests.fuzz.batches import batch_cases
from tests.fuzz.decoders import avro_cases, json_cases, protobuf_cases, text_cases
from tests.fuzz.documents import document_cases
from tests.fuzz.pipeline import pipeline_cases
from tests.fuzz.sketches import sketch_cases
from tests.fuzz.times import time_cases

TARGETS = {
    "json": json_cases,
    "text": text_cases,
    "avro": avro_cases,
    "protobuf": protobuf_cases,
    "sketch": sketch_cases,
    "times": time_cases,
    "addresses": address_cases,
    "documents": document_cases,
    "batches": batch_cases,
    "pipeline": pipeline_cases,
}


def prepare_process():
    faulthandler.enable()
    logging.disable(logging.WARNING)  # of each reject


def fuzz(target, seconds, seed=0):
    """Returns the number of cases. Raises at the first that fails, with its input as a note.

    The seconds are this process's CPU time, so a busy machine takes longer and tests no less.
    """
    rounds = TARGETS[target](random.Random(seed))
    cases = next(rounds)
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        cases += next(rounds)
    return cases
