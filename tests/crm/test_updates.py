"""Calendar updates, and ids, dates and headers as real systems write them."""

from base64 import b64encode
from datetime import date
from itertools import permutations

import pytest

from seatrial.crm.readers.mail import read_eml

SERIES = "SEQUENCE:0\nDTSTART:20260303T100000Z\nRRULE:FREQ=WEEKLY;COUNT=4"
SECOND = "RECURRENCE-ID:20260310T100000Z"
THIRD_ON = "RECURRENCE-ID;RANGE=THISANDFUTURE:20260317T100000Z"
MOVED = f"SEQUENCE:1\n{SECOND}\nDTSTART:20260311T150000Z"


def message(event, method="REQUEST"):
    return f"BEGIN:VCALENDAR\nVERSION:2.0\nMETHOD:{method}\nBEGIN:VEVENT\nUID:u\n{event}\nEND:VEVENT\nEND:VCALENDAR\n"


def days(graph, org="vendor"):
    return [each.at.day for each in graph.live(org).upcoming_meetings(days=40)]


@pytest.mark.parametrize(
    ("updates", "expected"),
    [
        ([message(MOVED)], [3, 11, 17, 24]),
        ([message(MOVED), message(f"SEQUENCE:2\n{SECOND}", "CANCEL")], [3, 17, 24]),
        ([message(f"SEQUENCE:0\n{SECOND}", "CANCEL")], [3, 17, 24]),
        ([message(MOVED), message("SEQUENCE:2", "CANCEL")], []),
        ([message(f"SEQUENCE:1\n{THIRD_ON}", "CANCEL")], [3, 10]),
        ([message(f"SEQUENCE:1\n{THIRD_ON}\nDTSTART:20260318T100000Z")], [3, 10, 18, 25]),
        ([message(MOVED), message("SEQUENCE:2\nDTSTART:20260305T100000Z")], [5]),
        ([message("SEQUENCE:1\nDTSTART:20260306T100000Z", "ADD")], [3, 6, 10, 17, 24]),
    ],
)
def test_updates_give_one_calendar_in_any_order(graph, updates, expected):
    for number, order in enumerate(permutations([message(SERIES), *updates])):
        files = {f"{at}.ics": text for at, text in enumerate(order)}
        graph.ingest(files, org=f"together{number}")
        for name, text in files.items():
            graph.ingest({name: text}, org=f"apart{number}")
        assert days(graph, f"together{number}") == days(graph, f"apart{number}") == expected
        assert graph.ingest(files, org=f"apart{number}").updated == 0


def test_an_attendees_reply_changes_nothing(graph):
    result = graph.ingest({"1.ics": message(SERIES), "2.ics": message("DTSTART:20260303T100000Z", "REPLY")})
    assert (days(graph), len(result.notes)) == ([3, 10, 17, 24], 1)


@pytest.mark.parametrize(("account", "joined"), [("001Aa00000Bb1CdIAJ", True), ("001Aa00000Bb1CdXYZ", False)])
def test_a_salesforce_export(graph, account, joined):
    result = graph.ingest(
        {
            "Account.csv": f"Id,Name\n{account},Anvils",
            "Opportunity.csv": "Account ID,Name,Close Date\n001Aa00000Bb1Cd,Renewal,46083",
            "Lead.csv": "Name,Email\nAlfa Sample,alfa@anvils.example",
        }
    )
    [deal] = graph.live().open_opportunities()
    assert (bool(deal.company_id), deal.close_date, result.nodes["contacts"]) == (joined, date(2026, 3, 2), 1)


@pytest.mark.parametrize("charset", ["utf-8", "shift_jis", "iso-2022-jp"])
def test_a_header_reads_the_same_wherever_its_encoded_words_are_split(tmp_path, charset):
    raw, path = "契約の更新".encode(charset), tmp_path / "a.eml"
    for at in range(1, len(raw)):
        words = "\n ".join(f"=?{charset}?B?{b64encode(each).decode()}?=" for each in (raw[:at], raw[at:]))
        path.write_text(
            f"From: {words} <a@b.example>\nDate: 2 Mar 2026 10:00 +0000\nSubject: Re: {words}\n\nx"
        )
        [found] = read_eml(path)
        assert (found.record.subject, found.record.people[0].name) == ("Re: 契約の更新", "契約の更新")
