"""Generate a fictional seller's exports, in the formats that real tools write."""

import csv
import json
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path
from typing import NamedTuple

MOMENT = datetime(2026, 3, 2, 9, tzinfo=UTC)
ORG = "vendor"
USER = "seller@vendor.example"

_TRADES = ("Anvils", "Balloons", "Candles", "Drums", "Easels", "Funnels", "Gongs", "Hammocks")
_GIVEN = ("Alfa", "Bravo", "Delta", "Echo", "Foxtrot", "Kilo", "Lima", "Tango")
_ROLES = {"Sample": "Head of Purchasing", "Placeholder": "Chief Financial Officer", "Specimen": "Engineer"}
_TOPICS = ("pricing", "the pilot", "onboarding", "the security review", "support hours", "the contract")
_REMARKS = (
    "We talked about {} with the team last week.",
    "Could you send more detail on {}?",
    "I have no concerns about {} so far.",
    "Let us come back to {} next time.",
    "Our managers asked twice about {}.",
)


class Person(NamedTuple):
    given: str
    family: str
    address: str

    @property
    def name(self) -> str:
        return f"{self.given} {self.family}"


class Account(NamedTuple):
    id: str
    name: str
    domain: str
    people: list[Person]


def write_exports(folder: Path, *, accounts: int = 8, emails_each: int = 6, seed: int = 0) -> None:
    """Write a fictional seller's CRM tables, mail, calendar and call transcripts to `folder`."""
    rng = random.Random(seed)
    listed = [_account(number) for number in range(accounts)]
    (folder / "calls").mkdir(parents=True, exist_ok=True)
    _write_crm(folder, listed, rng)
    with (folder / "inbox.mbox").open("w") as inbox:
        for account in listed:
            inbox.writelines(_emails(account, emails_each, rng))
    events = [event for account in listed for event in _meetings(folder / "calls", account, rng)]
    (folder / "calendar.ics").write_text(
        "\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *events, "END:VCALENDAR\n"])
    )


def _account(number: int) -> Account:
    lap, position = divmod(number, len(_TRADES))
    trade = f"{_TRADES[position]}{lap or ''}"
    domain, given = f"{trade.lower()}.example", _GIVEN[position]
    people = [Person(given, family, f"{given}.{family}@{domain}".lower()) for family in _ROLES]
    return Account(f"A{number}", f"Example {trade}", domain, people)


def _write_crm(folder: Path, accounts: list[Account], rng: random.Random) -> None:
    companies = [("Account ID", "Account Name", "Website")]
    contacts = [("Full Name", "Email", "Title", "Company")]
    deals = [("Deal ID", "Deal Name", "Account ID", "Stage", "Amount", "Close Date", "Contact Email")]
    profiles, news = [], []
    for number, (id, name, domain, people) in enumerate(accounts):
        buyer = people[0]
        companies += [(id, name, domain), (f"{id}-old", f"{name.upper()}, INC.", f"https://www.{domain}/")]
        contacts += [(each.name, each.address, _ROLES[each.family], name) for each in people]
        contacts.append((f"{buyer.family}, {buyer.given}", "", "", f"{name} Inc"))
        closing = (MOMENT + timedelta(days=10 + 7 * (number % 40))).date()
        deals += [
            (
                f"{id}-1",
                f"{name} renewal",
                id,
                "Negotiation",
                f"{24_500 + 3_000 * number}",
                f"{closing}",
                buyer.address,
            ),
            (f"{id}-2", f"{name} pilot", id, "Closed Won", "5000", "2025-06-30", buyer.address),
        ]
        page = f"https://network.example/in/{buyer.given}-{id}".lower()
        profiles.append({"name": buyer.name, "company": name, "url": page, "headline": f"Buys for {name}"})
        published = MOMENT - timedelta(days=rng.randrange(1, 60))
        news.append({"company": name, "date": published.isoformat(), "title": f"{name} opens a second plant"})
    # Perhaps the same buyer and perhaps a namesake: the graph lists this pair and does not merge it.
    first = accounts[0]
    contacts.append((first.people[2].name, f"specimen2@{first.domain}", "Intern", first.name))
    tables: dict[str, Sequence[Sequence[str]]] = {"accounts": companies, "contacts": contacts, "deals": deals}
    for file, rows in tables.items():
        with (folder / f"{file}.csv").open("w", newline="") as opened:
            csv.writer(opened).writerows(rows)
    for file, entries in {"profiles": profiles, "news": news}.items():
        (folder / f"{file}.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in entries))


def _remark(rng: random.Random) -> str:
    return rng.choice(_REMARKS).format(rng.choice(_TOPICS))


def _emails(account: Account, count: int, rng: random.Random) -> Iterator[str]:
    for number in range(count):
        person = account.people[number // 2 % 2]
        sent = MOMENT - timedelta(days=60 * (count - number) / count, minutes=rng.randrange(300))
        sender, recipient = (f"{person.name} <{person.address}>", USER)[:: 1 if number % 2 else -1]
        reply = f"In-Reply-To: <{number - 1}@{account.domain}>\n" if number % 2 else ""
        body = "\n".join(_remark(rng) for _ in range(4))
        yield (
            f"From export {sent:%a %b %d %H:%M:%S %Y}\nFrom: {sender}\nTo: {recipient}\n"
            f"Date: {format_datetime(sent)}\nMessage-ID: <{number}@{account.domain}>\n{reply}"
            f"Subject: {'Re: ' if reply else ''}{account.name} renewal\n\n{body}\n\n"
        )


def _meetings(calls: Path, account: Account, rng: random.Random) -> Iterator[str]:
    for title, days in (
        ("discovery", -rng.randrange(30, 50)),
        ("review", -rng.randrange(3, 20)),
        ("signing", 5),
    ):
        start, guests = MOMENT + timedelta(days=days), account.people[:2]
        yield from ("BEGIN:VEVENT", f"UID:{title}@{account.domain}", f"SUMMARY:{account.name} {title}")
        yield from (f"DTSTART:{start:%Y%m%dT%H%M%SZ}", "DURATION:PT30M", f"ORGANIZER:mailto:{USER}")
        yield from (f"ATTENDEE;CN={each.name}:mailto:{each.address}" for each in guests)
        yield "END:VEVENT"
        if days < 0:
            speakers = ["Seller", *(each.name for each in guests)]
            cues = (
                f"00:{turn:02}:00.000 --> 00:{turn:02}:50.000\n<v {speakers[turn % 3]}>{_remark(rng)}\n"
                for turn in range(30)
            )
            (calls / f"{start:%Y-%m-%d} {account.name} {title}.vtt").write_text(
                "\n".join(["WEBVTT\n", *cues])
            )
