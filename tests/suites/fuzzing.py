"""Seeded damage to a file. FUZZ_ROUNDS sets how often."""

import copy
import json
import os
import random

from seatrial.core.errors import InputError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
SCRAPS = [
    *(bytes([byte]) for byte in b"\0\xff\n\t\"',;:|[]{}&*!#-.\\ 9"),
    b"\\ud800",
    b"1e999",
    b"<<: ",
    b"9" * 5000,
]
ODD_VALUES = [
    None,
    "",
    " ",
    "x",
    "*",
    "a:b",
    "\0",
    "x" * 300,
    -1,
    0,
    1.5,
    10**400,
    True,
    [],
    [[]],
    [None],
    {},
    {"": {}},
    {"file": 1},
    {"$ref": "#"},
]


def with_damaged_bytes(text, random):
    content = bytearray(text if isinstance(text, bytes) else text.encode())
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(content))
        content[at : at + random.randint(0, 6)] = random.choice(SCRAPS)
    return content


def with_an_odd_value(data, random):
    data = copy.deepcopy(data)
    slots, waiting = [], [data]
    for holder in waiting:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            slots.append((holder, key))
            if isinstance(holder[key], dict | list):
                waiting.append(holder[key])
    holder, key = random.choice(slots)
    holder[key] = random.choice(ODD_VALUES)
    return json.dumps(data).encode()


def fuzz(path, damage, read):
    outcomes = set()
    for seed in range(ROUNDS):
        path.write_bytes(damage(random.Random(seed)))
        try:
            read()
            outcomes.add("read")
        except InputError as error:
            assert all(problem.file for problem in error.problems[:20]), seed
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
