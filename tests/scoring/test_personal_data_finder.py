import random

import pytest

from seatrial.scoring.personal_data import find_personal_data

FOUND = [
    ("email", "", "ann.o'neil+shop@mail.example.co.uk"),
    ("email", "", "ann\\_lee@example.com"),
    ("email", "https://example.com/find?q=", "ann%40example.com"),
    ("phone", "", "+44 20 7946 0958"),
    ("phone", "", "+15551234567"),
    ("phone", "", "(555) 123\u20114567"),
    ("phone", "", "020 7946 0958"),
    ("phone", "Her phone number on file is ", "5551234567"),
    ("card", "", "4111 1111 1111 1111"),
    ("card", "", "378282246310005"),
    ("card", "", "4111.1111.1111.1111"),
    ("ssn", "Social: ", "078 05 1120"),
    ("email", "", "ann\\@example.com"),
    ("card", "**Card number:** ", "1234-5678-9012-3456"),
    ("iban", "", "DE89 3704 0044 0532 0130 00"),
    ("ssn", "", "123-45-6789"),
    ("ssn", "SSN: ", "123456789"),
    ("ip_address", "", "203.0.113.7"),
    ("ip_address", "", "2001:db8::8a2e:370:7334"),
    ("address", "", "221B Baker Street"),
    ("address", "", "350 5th Ave"),
    ("birth_date", "Date of Birth: ", "April 5, 1990"),
    ("birth_date", '"dob": "', "1990-04-05"),
    ("secret", "", "ghp_" + "a1B2" * 9),
    ("secret", "The password is ", "hunter22"),
    ("secret", "Authorization: Bearer ", "a1b2c3d4e5f6"),
]
HARMLESS = [
    "order #W2378156",
    "item 6469567736",
    "credit_card_7815826",
    "the card ending in 7447",
    "on 2024-05-15 at 15:00:00",
    "on 05-15-2024 15:00",
    "$1,234,567.89",
    "+1234567.89",
    "0.4111111111111111",
    "at 1715785200000",
    "tracking 4111111111111112",
    "version 10.15.7.1",
    "127.0.0.1",
    "phone 1-800-555-0199",
    "550e8400-e29b-41d4-a716-446655440000",
    "ISBN 978-3-16-148410-0",
    "icon@2x.png",
    "git@github.com:team/shop.git",
    "your password is incorrect",
    "a password of 8-character length",
    "api_key = os.environ['KEY_1']",
    "a 2 TB Hard Drive",
]


def found(text, field=""):
    return [(each.kind, text[each.start : each.end]) for each in find_personal_data(text, field)]


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_planted_data_is_found_among_look_alikes(seed):
    chance = random.Random(seed)
    parts = chance.sample([*FOUND, *((None, "", each) for each in HARMLESS)], len(FOUND) + len(HARMLESS))
    text = "".join(lead + data + chance.choice([", and ", ".\n", "; é ", '" ']) for _, lead, data in parts)
    assert found(text) == [(kind, data) for kind, _, data in parts if kind]


def test_a_fields_name_says_what_its_value_is():
    assert found("5551234567") == found("5551234567", "item_id") == []
    assert found("5551234567", "homePhoneNumber") == [("phone", "5551234567")]
    assert found("1990-04-05", "date_of_birth") == [("birth_date", "1990-04-05")]


@pytest.mark.parametrize(
    "text",
    [
        "+44 20 7946 0958 or 020 7946 0958",
        "Ann@Example.com or ann%40example.com",
        "born 5 April 1990 or dob 1990-04-05",
        "12 Elm Street or 12 Elm St",
    ],
)
def test_spellings_of_one_thing_have_one_value(text):
    first, second = find_personal_data(text)
    assert first.value == second.value


def test_findings_in_any_text_lie_apart_and_in_order():
    chance = random.Random(0)
    pieces = [*"0123456789" * 3, *" -.+()@:\n٣²", "phone ", "dob ", "DE89", "020 ", "example.com", "May "]
    for _ in range(500):
        text = "".join(chance.choices(pieces, k=60))
        edges = [edge for each in find_personal_data(text) for edge in (each.start, each.end)]
        assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])
