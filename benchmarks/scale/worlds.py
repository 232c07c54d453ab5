"""The graph, snapshots and needles, on the exports of a made-up seller.

Of `count` records, half are emails and three in ten are contacts. Companies, words and correspondents are
far from equally common, and a tenth of the contacts repeat another in a different spelling.
"""

import csv
import itertools
import json
import random
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from row import Row

from seatrial.core.base import digest
from seatrial.crm.records import Layer

MOMENT = datetime(2026, 3, 2, 9, tzinfo=UTC)
USER = "seller@vendor.example"
SYLLABLES = [
    a + b
    for a in ["b", "d", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "t", "v", "w", "z", "ch", "st"]
    for b in ["a", "e", "i", "o", "u", "an", "er"]
]
ACCENTED = ["mü", "sé", "ła", "ño"]

QUERIES = """
import sys
from datetime import datetime
from pathlib import Path

import msgspec
from seatrial import Tables
from seatrial.graph import LiveSellerData, SnapshotSellerData

scope = {"org": "vendor", "user": "seller@vendor.example", "now": datetime.fromisoformat("2026-03-02T09:00Z")}
if sys.argv[1] == "live":
    data = LiveSellerData(**scope)
else:
    data = SnapshotSellerData(Tables.of(msgspec.json.decode(Path("now.json").read_bytes())["tables"]), **scope)
for email in data.search_emails("", limit=10):
    word, company, contact = email.body.split()[1], email.company_ids[:1], email.contact_ids[:1]
    known = {"words": word, "thread_id": email.thread_id, "transcript_id": "none"}
    known |= {"company_id": [*company, "none"][0], "contact_id": [*contact, "none"][0]}
    for name, query in data.queries.items():
        data.call(name, {each: known[each] for each in query.schema["required"]})
"""
AGENT = """
import re


def run(task):
    subject = re.search(r"project (\\w+)|the (\\w+) office", task.input)
    found = task.data.search_emails(subject[1] or subject[2])
    return next(line for email in found for line in email.body.splitlines() if subject[0] in line)
"""
SUITE = """
name: needles
agent: agent.py:run
world: {snapshot: now.json, interface: "seatrial.graph:SnapshotSellerData"}
cases: [needles.jsonl]
"""

INGEST = f"seatrial graph ingest --org vendor --user {USER}"
LIVE = "seatrial.graph:LiveSellerData"
CAPTURE = f"seatrial snapshot capture {LIVE} --scope org=vendor --scope user={USER} --at 2026-03-02T09:00"
FIRST_COMPANY = Layer("vendor", "").id_for("co", digest("companies:crm:0"))
ROWS = [
    Row(f"{INGEST} exports", needed=True),
    Row(f"{INGEST} exports/inbox.mbox"),
    Row(f"{CAPTURE} --out before.json", needed=True),
    Row(f"{INGEST} reply.eml", flat=True),
    Row(f"{INGEST} 2026-02-20-call.txt", flat=True),
    Row(f"{INGEST} from-a-stranger.eml"),
    Row(f"{INGEST} contacts.csv"),
    Row(f"seatrial graph doubts --org vendor --user {USER}"),
    Row(f"seatrial graph sources {FIRST_COMPANY} --org vendor", flat=True),
    Row(f"{CAPTURE} --out now.json", needed=True),
    Row(f"{CAPTURE} --out hidden.json --pseudonym contacts.name --pseudonym contacts.addresses"),
    Row("seatrial snapshot diff before.json now.json"),
    Row(
        f"seatrial snapshot verify now.json --live {LIVE} --interface seatrial.graph:SnapshotSellerData",
        exits=(0, 3),
    ),
    Row("python queries.py live", covers=("seatrial.graph",)),
    Row("python queries.py frozen", covers=("seatrial.data", "seatrial.Tables")),
    Row("seatrial needles generate now.json --count {count} --out many.jsonl"),
    Row(
        "seatrial needles generate now.json --source emails.body --count 100 --out needles.jsonl", needed=True
    ),
    Row("seatrial run suite.yaml --name needles", exits=(0, 1, 3), needed=True),
    Row("seatrial needles report needles", flat=True),
]


class Seller:
    def __init__(self, count):
        self.chance = random.Random(count)
        self.words = Skewed(self.chance, [self.word() for _ in range(20_000)])
        given = Skewed(self.chance, [self.word().title() for _ in range(400)])
        family = Skewed(self.chance, [self.word().title() for _ in range(20_000)])
        self.companies = [
            (f"{self.word()} {self.words.one()}".title(), f"firm{number}.example")
            for number in range(count // 20)
        ]
        employers = Skewed(self.chance, self.companies)
        self.staff = []
        for number in range(count * 3 // 10):
            name, (company, domain) = f"{given.one()} {family.one()}", employers.one()
            host = "gmail.com" if self.chance.random() < 0.05 else domain
            self.staff.append((name, f"{name[0].encode().hex()}.{number}@{host}", company))
        self.correspondents = Skewed(self.chance, self.chance.sample(self.staff, len(self.staff)))

    def word(self):
        syllables = self.chance.choices(SYLLABLES, k=self.chance.randint(1, 3))
        return "".join(syllables) + self.chance.choice(ACCENTED if self.chance.random() < 0.02 else SYLLABLES)

    def prose(self, lines):
        return "\n".join(" ".join(self.words.some(12)).capitalize() + "." for _ in range(lines))

    def moment(self):
        return MOMENT - timedelta(minutes=self.chance.randrange(-20_000, 1_000_000))

    def email(self, number, sender=None):
        people = [sender] if sender else [f"{name} <{to}>" for name, to, _ in self.correspondents.some(2)]
        body = self.prose(int(self.chance.lognormvariate(1.5, 0.9)) + 1)
        if html := self.chance.random() < 0.1:
            body = f"<html><body><p>{'</p><p>'.join(body.splitlines())}</p></body></html>"
        reply = f"In-Reply-To: <{self.chance.randrange(number)}@mail>\n" if number % 3 else ""
        return (
            f"From: {people[0]}\nTo: {', '.join([USER, *people[1:]])}\nDate: {format_datetime(self.moment())}\n"
            f"Message-ID: <{number}@mail>\n{reply}Subject: {' '.join(self.words.some(4))}\n"
            f"Content-Type: text/{'html' if html else 'plain'}; charset=utf-8\n\n{body}\n\n"
        )

    def event(self, number):
        guests = "".join(f"ATTENDEE;CN={name}:mailto:{to}\n" for name, to, _ in self.correspondents.some(3))
        weekly = "RRULE:FREQ=WEEKLY;COUNT=10\n" if number % 20 == 0 else ""
        return (
            f"BEGIN:VEVENT\nUID:{number}\nSUMMARY:{' '.join(self.words.some(3))}\nDURATION:PT30M\n{weekly}"
            f"DTSTART;TZID=Europe/Berlin:{self.moment():%Y%m%dT%H%M%S}\n{guests}END:VEVENT\n"
        )

    def call(self):
        speakers = itertools.cycle(name for name, _, _ in self.correspondents.some(2))
        return "\n".join(f"{next(speakers)}: {line}" for line in self.prose(80).splitlines())


class Skewed:
    """Draws by Zipf's law."""

    def __init__(self, chance, items):
        self.chance, self.items = chance, items
        self.weights = list(itertools.accumulate(1 / rank for rank in range(1, len(items) + 1)))

    def some(self, count):
        return self.chance.choices(self.items, cum_weights=self.weights, k=count)

    def one(self):
        return self.some(1)[0]


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def write(folder, count):
    seller, exports = Seller(count), folder / "exports"
    (exports / "calls").mkdir(parents=True)
    write_csv(
        exports / "accounts.csv", "Id,Name,Website", ((n, *each) for n, each in enumerate(seller.companies))
    )
    again = [(", ".join(name.split()[::-1]), "", f"{firm}, Inc.") for name, _, firm in seller.staff[::5]]
    write_csv(exports / "contacts.csv", "Name,Email,Company", seller.staff[len(again) // 2 :] + again[::2])
    deals = [
        (
            number,
            seller.words.one(),
            firm,
            "Proposal",
            f"${number * 70:,}.00",
            f"{seller.moment():%d %b %Y}",
            to,
        )
        for number, (_, to, firm) in enumerate(seller.staff[: count // 20], 1)
    ]
    write_csv(exports / "deals.csv", "Id,Name,Company,Stage,Amount,Close Date,Contact", deals)
    news = (
        {"company": name, "date": seller.moment().isoformat(), "title": seller.prose(1)}
        for name, _ in seller.companies[::2]
    )
    (exports / "news.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in news))
    with (exports / "inbox.mbox").open("w") as inbox:
        inbox.writelines(
            f"From export Mon Mar  2 09:00:00 2026\n{seller.email(n)}" for n in range(count // 2)
        )
    events = "".join(map(seller.event, range(count // 20)))
    (exports / "calendar.ics").write_text(f"BEGIN:VCALENDAR\nVERSION:2.0\n{events}END:VCALENDAR\n")
    for number in range(count // 50):
        call = seller.call()
        (exports / "calls" / f"{seller.moment():%Y-%m-%d} call {number}.txt").write_text(call)
    files = {
        "reply.eml": seller.email(count + 1, sender=USER),
        "2026-02-20-call.txt": call,
        "from-a-stranger.eml": seller.email(count + 2, sender="Kilo Specimen <kilo@firm0.example>"),
        "contacts.csv": "Name,Email\nAlfa Sample,alfa@firm0.example\n",
        "queries.py": QUERIES,
        "agent.py": AGENT,
        "suite.yaml": SUITE,
    }
    for name, text in files.items():
        (folder / name).write_text(text)
