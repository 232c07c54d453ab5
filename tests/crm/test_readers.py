from datetime import UTC, date, datetime
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import InputError
from seatrial.crm.readers.cells import people_in, to_amount, to_datetime
from seatrial.graph import Participant


def deals(graph, text, **options):
    graph.ingest({"deals.csv": text}, **options)
    return sorted(graph.live().find_opportunities(), key=lambda each: each.name)


@pytest.mark.parametrize(
    "text",
    [
        'Deal Name,Amount,Close Date\nA,"$48,000",2026-03-04\nB,1250.50,2026-03-25\n',
        "Pipeline report\n\nDEAL_NAME;amount;CloseDate\nA;48.000 €;04.03.2026\n;;\nB;1.250,50;25.03.2026\n",
        "Name,Value,Close Date\nA,USD 48000,3/4/2026\nB,1250.5,3/25/2026\n",
        "Name,Value,Close Date\nA,48000,04/03/26\nB,1250.5,25/03/26\n",
        'Name,Value,Close Date\nA,48000,"Mar 4, 2026"\nB,1250.5,25 March 2026\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(graph, text):
    found = [(each.amount, each.close_date) for each in deals(graph, text)]
    assert found == [(48_000, date(2026, 3, 4)), (1250.5, date(2026, 3, 25))]


def test_an_ambiguous_date_needs_the_option(graph):
    text = "Name,Close Date\nA,04/03/2026\n"
    with pytest.raises(InputError, match=r"deals.csv:2: '04/03/2026' could be two dates.*--dates"):
        deals(graph, text)
    assert deals(graph, text, day_first=True)[0].close_date == date(2026, 3, 4)


@pytest.mark.parametrize("text", ["March", "4608", "Q2 2026", "2026-03-04 10:00 CST", "2026-13-01"])
def test_part_of_a_date_is_never_completed_by_guessing(text):
    with pytest.raises(ValueError, match="date"):
        to_datetime(text)


@given(st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1)), st.booleans())
def test_dates_survive_either_order(moment, day_first):
    text = moment.strftime("%d/%m/%Y %H:%M:%S" if day_first else "%m/%d/%Y %I:%M:%S %p")
    assert to_datetime(text, day_first) == moment.replace(microsecond=0, tzinfo=UTC)


@given(st.integers(0, 10**11), st.sampled_from(["{:.2f}", "${:,.2f}", "{:,.2f} EUR"]))
def test_amounts_survive_their_formatting(cents, form):
    assert to_amount(form.format(cents / 100))[0] == cents / 100


def test_lists_of_people():
    alfa, kilo = Participant("Sample, Alfa", "alfa@a.example"), Participant("", "kilo@a.example")
    assert people_in('"Sample, Alfa" <ALFA@a.example>, kilo@a.example') == (alfa, kilo)
    assert people_in("Sample, Alfa <alfa@a.example>; kilo@a.example") == (alfa, kilo)
    assert people_in("Alfa Sample, Kilo Specimen") == (
        Participant("Alfa Sample"),
        Participant("Kilo Specimen"),
    )


def test_what_is_passed_over_is_reported(graph):
    result = graph.ingest({"contacts.csv": "Name,Shoe Size\nAlfa Sample,9\n"})
    assert [each.message for each in result.notes] == ["Columns not read: Shoe Size."]
    with pytest.raises(InputError, match=r"deals.csv: This file holds no records"):
        graph.ingest({"deals.csv": "Name,Amount\n"})
    with pytest.raises(InputError, match="Pass --kind"):
        graph.ingest({"export.csv": "Name\nAlfa Sample\n"})


def test_activity_from_json_lines(graph):
    graph.ingest(
        {
            "contacts.csv": "Name,Email\nAlfa Sample,alfa@anvils.example\n",
            "emails.jsonl": '{"date": "2026-03-01", "from": {"email": "alfa@anvils.example"}, "to": ["a@b.example"]}',
            "meetings.jsonl": '{"start": "2026-03-01T10:00Z", "title": "Review", "attendees": ["Alfa Sample"]}',
            "calls.jsonl": '{"date": "2026-02-01", "text": [{"speaker": "Alfa Sample", "text": "Hi"}]}',
        }
    )
    data = graph.live()
    [alfa] = data.find_contacts("alfa")
    assert (
        len(data.recent_emails_with_contact(alfa.id)) == len(data.recent_meetings_with_contact(alfa.id)) == 1
    )
    call = data.get_transcript(data.recent_transcripts()[0].id)
    assert (call.text, call.contact_ids, call.meeting_id) == ("Alfa Sample: Hi", [alfa.id], None)


def test_an_encoded_html_email_with_an_attachment(graph):
    message = EmailMessage()
    message["From"], message["Subject"] = "Zoë Sample <zoe@anvils.example>", "Größe"
    message["Date"] = "Sun, 1 Mar 2026 10:00:00 -0500"
    html = "<style>p {}</style><p>Büdget &amp; <b>terms</b></p><p>Bye</p>"
    message.set_content(html, subtype="html", charset="latin-1", cte="base64")
    message.add_attachment("not the body", filename="notes.txt")
    graph.ingest({"one.eml": message.as_string()})
    [email] = graph.live().search_emails("budget")
    assert (email.sender.name, email.subject, email.body) == ("Zoë Sample", "Größe", "Büdget & terms\nBye")
    assert email.at == datetime(2026, 3, 1, 15, tzinfo=UTC)


@pytest.mark.parametrize("header", ["", "Content-Type: text/plain\n"])
def test_mail_that_states_no_charset_is_read_as_utf8(graph, header):
    graph.ingest({"one.eml": f"{header}From: a@anvils.example\nDate: 1 Mar 2026 10:00 +0000\n\nGröße 北京"})
    assert graph.live().search_emails("grosse 京")[0].body == "Größe 北京"


def test_an_mbox_keeps_from_lines_and_reports_an_undated_draft(graph):
    result = graph.ingest(
        {
            "inbox.mbox": """
                From a@anvils.example Sun Mar  1 10:00:00 2026
                From: a@anvils.example
                Date: Sun, 1 Mar 2026 10:00:00 +0000

                >From the top.

                From now on, less.

                From a@anvils.example Sun Mar  1 10:00:00 2026
                Subject: Draft

                Unsent
            """
        }
    )
    assert [each.body for each in graph.live().search_emails("")] == ["From the top.\n\nFrom now on, less."]
    assert [(each.line, each.message) for each in result.notes] == [
        (9, "Left out. The message has no readable Date header.")
    ]


def calendar(*events):
    blocks = "".join(f"BEGIN:VEVENT\nUID:weekly\n{event}\nEND:VEVENT\n" for event in events)
    return {"calendar.ics": f"BEGIN:VCALENDAR\nVERSION:2.0\n{blocks}END:VCALENDAR\n"}


def test_a_series_follows_its_zone_its_exceptions_and_its_cancellation(graph):
    weekly = "SUMMARY:Sync\nDTSTART;TZID=America/New_York:20260303T090000\nRRULE:FREQ=WEEKLY"
    moved = "SUMMARY:Moved\nRECURRENCE-ID;TZID=America/New_York:20260317T090000\nDTSTART:20260318T160000Z"
    graph.ingest(calendar(f"{weekly}\nEXDATE;TZID=America/New_York:20260324T090000", moved))
    found = [(each.title, each.at.day, each.at.hour) for each in graph.live().upcoming_meetings(days=30)]
    assert found == [("Sync", 3, 14), ("Sync", 10, 13), ("Moved", 18, 16), ("Sync", 31, 13)]
    graph.ingest(calendar(f"{weekly}\nSTATUS:CANCELLED"))
    assert graph.live().upcoming_meetings(days=30) == []


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ("DTSTART:soon", "cannot be read"),
        ("DTSTART;TZID=Nowhere:20260303T090000", "unknown time zone"),
        ("DTSTART:20260303T090000Z\nRRULE:FREQ=SECONDLY", "more than hourly"),
    ],
)
def test_a_broken_calendar_is_refused(graph, event, cause):
    with pytest.raises(InputError, match=cause):
        graph.ingest(calendar(event))


@pytest.mark.parametrize(
    "files",
    [
        {
            "any.txt": "Title: Price talk\nDate: 2026-02-20\n\nAlfa Sample: Our budget is R&D's.\nSeller: Noted."
        },
        {
            "2026-02-20_Price_talk.vtt": "WEBVTT\n\n1\n00:01.000 --> 00:02.000\n<v Alfa Sample>Our budget</v>\n\n"
            "00:02.000 --> 00:03.000\nAlfa Sample: is R&amp;D's.\n\n00:03.000 --> 00:04.000\nSeller: Noted.\n"
        },
    ],
)
def test_transcripts_become_one_turn_a_line(graph, files):
    graph.ingest(files)
    [found] = graph.live().recent_transcripts()
    assert (found.title, found.at.date()) == ("Price talk", date(2026, 2, 20))
    assert graph.live().get_transcript(found.id).text == "Alfa Sample: Our budget is R&D's.\nSeller: Noted."


def test_a_transcript_with_no_date_or_a_lost_cue_is_refused(graph):
    with pytest.raises(InputError, match="has no date"):
        graph.ingest({"call.txt": "Seller: Hello"})
    with pytest.raises(InputError, match="Only 1 of 2 cues"):
        graph.ingest(
            {"2026-02-20.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\nOne\n\n00:02,000 --> 00:03,000\nTwo\n"}
        )
