"""Read records from tables: CSV, JSONL and whatever else `read_rows` reads."""

from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from seatrial.core.base import digest
from seatrial.core.errors import Problem
from seatrial.core.matching.text import letters
from seatrial.crm.model import Participant, Profile
from seatrial.crm.readers.cells import addresses_in, day_comes_first, people_in, to_amount, to_datetime
from seatrial.crm.records import (
    AnyRecord,
    CompanyRecord,
    EmailRecord,
    Employer,
    MeetingRecord,
    NewsRecord,
    Occurrence,
    OpportunityRecord,
    PersonRecord,
    SourcedRecord,
    TranscriptRecord,
    email_key,
)
from seatrial.files.scalars import to_boolean
from seatrial.files.tables import read_rows
from seatrial.files.text import MAX_PROBLEMS, capped, input_error
from seatrial.world.data.words import words_of

_NOTHING = frozenset({"", "-", "--", "n/a", "#n/a", "null", "none", "nan"})
_COMPANY = {
    "company": "company, company name, account name, account, organization, organisation, associated company",
    "company_id": "company id, account id, organization id, associated company id",
    "company_domain": "company domain, company website, domain, website",
}
_PERSON = {
    "name": "full name, name, contact name, contact",
    "first_name": "first name, given name",
    "middle_name": "middle name",
    "last_name": "last name, family name, surname",
    "email": "email, email address, emails, work email, other email, secondary email, personal email",
    "phone": "phone, phone number, phones, mobile, mobile phone, mobile phone number, telephone",
    "title": "job title, title, position, role",
    "url": "profile url, linkedin, linkedin url, profile, url",
    "headline": "headline",
    "summary": "summary, about, bio",
    "location": "location, city",
    "notes": "notes, description",
    **_COMPANY,
}
_WHEN = "date, at, time, timestamp, datetime"
_HEADERS = {
    "companies": {
        "id": "id, company id, account id, record id",
        "name": "name, company name, account name, company, account, organization, organisation",
        "domain": "domain, company domain, company domain name, website, website url, url",
        "industry": "industry, sector",
        "description": "description, notes, about",
    },
    "contacts": {"id": "id, contact id, record id, lead id", **_PERSON},
    "profiles": {"id": "id, profile id, record id", **_PERSON},
    "opportunities": {
        "id": "id, opportunity id, deal id, record id",
        "name": "name, opportunity name, deal name, opportunity, deal, title",
        "stage": "stage, stage name, deal stage, status",
        "closed": "closed, is closed",
        "amount": "amount, value, deal value",
        "currency": "currency, currency iso code",
        "close_date": "close date, expected close date",
        "owner": "owner, opportunity owner, deal owner, owner name",
        "contacts": "contacts, contact email, contact, contact name, primary contact",
        "contact_id": "contact id",
        "notes": "notes, description, next step",
        **_COMPANY,
    },
    "news": {
        "id": "id, record id",
        "title": "title, headline",
        "date": f"published, published at, {_WHEN}",
        "summary": "summary, text, body, description",
        "url": "url, link",
        **_COMPANY,
    },
    "emails": {
        "id": "message id, id, email id",
        "date": f"sent, sent at, {_WHEN}",
        "sender": "from, sender",
        "recipients": "to, recipients, recipient, cc, bcc",
        "thread": "thread id, thread, in reply to",
        "subject": "subject",
        "body": "body, text",
    },
    "meetings": {
        "id": "id, uid, event id, meeting id",
        "date": f"start, start time, {_WHEN}",
        "end": "end, end time",
        "title": "title, subject, summary, name",
        "people": "organizer, attendees, participants",
        "location": "location",
        "notes": "notes, description",
    },
    "transcripts": {
        "id": "id, transcript id, call id",
        "date": f"start, start time, {_WHEN}",
        "title": "title, subject, name",
        "people": "participants, attendees",
        "text": "text, transcript",
    },
}
"""For each kind of table, the headers that each field may have, the preferred one first."""
HEADERS = {kind: {field: text.split(", ") for field, text in each.items()} for kind, each in _HEADERS.items()}
LISTED = frozenset({"email", "phone", "recipients", "people", "notes"})
"""Fields that gather all of their columns, where the others take the first that is filled."""
KIND_OF_WORD = {
    word: kind
    for kind, words in {
        "companies": "companies company accounts account organizations organisations",
        "contacts": "contacts contact people leads",
        "profiles": "profiles profile connections",
        "opportunities": "opportunities opportunity deals pipeline",
        "news": "news articles",
        "emails": "emails messages",
        "meetings": "meetings events calendar",
        "transcripts": "transcripts calls",
    }.items()
    for word in words.split()
}


class _Fields:
    def __init__(self, values: dict[str, Any], kind: str, day_first: bool | None) -> None:
        self.values, self._kind, self._day_first = values, kind, day_first

    def __getitem__(self, field: str) -> str:
        return str(self.values.get(field, ""))

    def needed(self, field: str) -> str:
        if field not in self.values:
            raise ValueError(
                f"This row has no {field}. Put it under: {', '.join(HEADERS[self._kind][field])}."
            )
        return self[field]

    def moment(self, field: str) -> datetime:
        return to_datetime(self.needed(field), self._day_first)

    def employer(self) -> Employer:
        return Employer(self["company"], self["company_domain"], self["company_id"])


# Each gives the record, and what identifies it in a table without ids.
def _company(row: _Fields) -> tuple[AnyRecord, object]:
    name = row["name"] if row["domain"] else row.needed("name")
    record = CompanyRecord(name, row["domain"], row["id"], row["industry"], row["description"])
    return record, (name, record.domain)


def _person(row: _Fields) -> tuple[AnyRecord, object]:
    parts = " ".join(filter(None, (row["first_name"], row["middle_name"], row["last_name"])))
    name = parts if row["first_name"] and row["last_name"] else row["name"] or parts
    addresses = addresses_in(row["email"])
    if not addresses and not words_of(name):
        raise ValueError("This row has neither a name nor an email address. Fill one in, or remove the row.")
    profile = Profile(
        url=row["url"], headline=row["headline"], summary=row["summary"], location=row["location"]
    )
    record = PersonRecord(
        name=" ".join(name.split()),
        addresses=addresses,
        phones=tuple(filter(None, row["phone"].split("\n"))),
        key=row["id"],
        title=row["title"],
        company=row.employer(),
        notes=row["notes"],
        profile=None if profile == Profile() else profile,
    )
    return record, (name, addresses, profile.url) if addresses or profile.url else record


def _opportunity(row: _Fields) -> tuple[AnyRecord, object]:
    amount, currency = to_amount(row.values["amount"]) if row["amount"] else (None, "")
    by_stage = any(word.startswith(("closed", "won", "lost")) for word in words_of(row["stage"]))
    record = OpportunityRecord(
        name=row.needed("name"),
        company=row.employer(),
        contacts=people_in(row["contacts"]),
        contact_key=row["contact_id"],
        stage=row["stage"],
        open=not (to_boolean(row["closed"]) if row["closed"] else by_stage),
        amount=amount,
        currency=row["currency"] or currency,
        close_date=row.moment("close_date").date() if row["close_date"] else None,
        owner=row["owner"],
        notes=row["notes"],
    )
    return record, (record.name, record.company)


def _news(row: _Fields) -> tuple[AnyRecord, object]:
    record = NewsRecord(row.needed("title"), row.moment("date"), row.employer(), row["summary"], row["url"])
    return record, (record.title, record.at, record.company, record.url)


def _email(row: _Fields) -> tuple[AnyRecord, object]:
    people = (*(people_in(row.needed("sender")) or [Participant()])[:1], *people_in(row["recipients"]))
    own = row["id"].strip("<>") or digest(row.values)
    thread = (own, *filter(None, [row["thread"].strip("<>")]))
    return EmailRecord(row.moment("date"), people, thread, row["subject"], row["body"]), own


def _meeting(row: _Fields) -> tuple[AnyRecord, object]:
    end = row.moment("end") if row["end"] else None
    people = people_in(row["people"])
    meeting = Occurrence(row.moment("date"), end, row["title"], people, row["location"], row["notes"])
    return MeetingRecord((meeting,)), (meeting.at, meeting.title)


def _transcript(row: _Fields) -> tuple[AnyRecord, object]:
    record = TranscriptRecord(row.moment("date"), row["title"], row.needed("text"), people_in(row["people"]))
    return record, (record.at, record.title)


_MAKERS: dict[str, Callable[[_Fields], tuple[AnyRecord, object]]] = {
    "companies": _company,
    "contacts": _person,
    "profiles": _person,
    "opportunities": _opportunity,
    "news": _news,
    "emails": _email,
    "meetings": _meeting,
    "transcripts": _transcript,
}


def read_table(
    path: Path, kind: str | None, source: str, day_first: bool | None, sheet: str | None
) -> Iterator[SourcedRecord | Problem]:
    kind = kind or _kind_of(path)
    rows, unused = _rows(path, kind, sheet)
    if day_first is None:
        day_first = day_comes_first(
            row.get(field) for _, row in rows for field in ("date", "end", "close_date")
        )
    problems = []
    for line, values in rows:
        for field in ("id", "company_id", "contact_id"):
            if field in values and kind != "emails":
                values[field] = f"{source}:{values[field]}"
        try:
            record, identity = _MAKERS[kind](_Fields(values, kind, day_first))
        except ValueError as error:
            problems.append(Problem(str(error), str(path), line))
            if len(problems) > MAX_PROBLEMS:
                break
        else:
            if isinstance(record, EmailRecord):
                key = email_key(record.thread[0])
            else:
                key = f"{kind}:{values.get('id') or digest(identity)}"
            yield SourcedRecord(record, key, str(path), line)
    if problems:
        raise capped(problems)
    if unused:
        yield Problem(f"Columns not read: {', '.join(unused)}.", str(path))


def _kind_of(path: Path) -> str:
    # The last word decides: company_news.csv is news.
    # Failing that, a singular does: Salesforce names a file after its object, such as Lead.
    for name, ending in ((path.stem, ""), (path.parent.name, ""), (path.stem, "s")):
        if kinds := [kind for word in words_of(name) if (kind := KIND_OF_WORD.get(word + ending))]:
            return kinds[-1]
    raise input_error(
        path, None, f"The name does not say what this holds. Pass --kind: {', '.join(HEADERS)}."
    )


def _rows(
    path: Path, kind: str, sheet: str | None
) -> tuple[list[tuple[int | None, dict[str, Any]]], list[str]]:
    known = [header for headers in HEADERS[kind].values() for header in headers]
    meaning = {
        letters(header): (preference, field)
        for field, headers in HEADERS[kind].items()
        for preference, header in enumerate(headers)
    }
    seen: dict[str, tuple[int, str] | None] = {}
    rows = []
    for line, cells in read_rows(path, known=known, sheet=sheet):
        seen.update((header, meaning.get(letters(header))) for header in cells.keys() - seen.keys())
        values: dict[str, Any] = {}
        for (_, field), header in sorted((meant, header) for header in cells if (meant := seen[header])):
            value = _flat(cells[header])
            if str(value)[:5].lower() not in _NOTHING:
                if field not in values:
                    values[field] = value
                elif field in LISTED:
                    values[field] = f"{values[field]}\n{value}"
        rows.append((line, values))
    return rows, sorted(header for header, meant in seen.items() if not meant)


def _flat(value: Any) -> Any:
    """Flatten JSON to text: a list to lines, and an object to a person or a turn of a transcript."""
    if isinstance(value, list):
        return "\n".join(str(_flat(each)) for each in value)
    if isinstance(value, dict):
        if "text" in value:
            return ": ".join(str(value[key]) for key in ("speaker", "text") if value.get(key))
        if address := value.get("email") or value.get("address"):
            return f"{value.get('name') or ''} <{address}>"
        return " ".join(str(_flat(each)) for each in ([value["name"]] if "name" in value else value.values()))
    # A table's cells are trimmed already, and their class says how numbers are written.
    if type(value) is str:
        return value.strip()
    return "" if value is None else value
