"""A messy CRM export whose right answer is known, and the score of entity resolution on it.

The resolver was written for the TUNED kinds of mess. It was never changed to suit a HELD_OUT kind, or a
seed from 3000 up. Once it is, that kind must move to TUNED.
"""

import csv
import random
from collections import Counter, defaultdict
from itertools import combinations
from math import comb

import sqlalchemy as sa

from seatrial.crm import database
from seatrial.crm.ingest import ingest
from seatrial.crm.readers.exports import read_exports

words = str.split
GIVEN = dict(
    pair.split(":")
    for pair in words(
        "Robert:Bob William:Bill Elizabeth:Liz Katherine:Kate Michael:Mike Jennifer:Jen James:Jim "
        "Margaret:Peggy Richard:Dick Daniel:Dan Daniela:Dani Alexander:Sasha Alexandra:Alex Joseph:Joe "
        "José:Pepe Thomas:Tom Patricia:Pat Patrick:Pat Christopher:Chris Christine:Chris Jürgen:Jürgen "
        "Zoë:Zoë Priya:Priya Wei:Wei Mohammed:Mo Søren:Søren Susan:Sue Anthony:Tony Samuel:Sam Samantha:Sam "
        "Yuki:Yuki Olga:Olya"
    )
)
SYLLABLES = words("bar cör dun fel gam hül jor kel lom mür nax pol quin ros sten tav ulm vek wil zan")
TRADES = ["Robotics", "Freight", "Foods", "Health Systems", "Iron & Steel", "Media", "Labs"]
PLAIN = str.maketrans("öüéëø", "oueeo")
SPELLED_OUT = str.maketrans({"ö": "oe", "ü": "ue", "ø": "oe", "é": "e", "ë": "e"})


def slip(word, chance):
    if len(word) < 3:
        return word
    at = chance.randrange(1, len(word) - 1)
    swapped = word[:at] + word[at + 1] + word[at] + word[at + 2 :]
    return chance.choice([swapped, word[:at] + word[at + 1 :], word[:at] + word[at] + word[at:]])


def initials(name):
    return "".join(word[0] for word in name.split() if word != "&").upper()


def mailbox(row):
    return row["email"].partition("@")[0]


def readdressed(row, local=None, host=None):
    return {"email": row["email"] and f"{local or mailbox(row)}@{host or row['email'].partition('@')[2]}"}


# Each takes a person's row and gives the fields that it spoils.
TUNED = {
    "capitals": lambda r, c: {key: r[key].upper() for key in ("given", "family", "email", "company")},
    "family name first": lambda r, c: {"form": "{family}, {given}"},
    "nickname": lambda r, c: {"given": GIVEN.get(r["given"], r["given"])},
    "initial": lambda r, c: {"given": f"{r['given'][0]}."},
    "slip in family name": lambda r, c: {"family": slip(r["family"], c)},
    "title": lambda r, c: {"form": c.choice(["Dr. {given} {family}", "{given} {family}, PhD"])},
    "no accents": lambda r, c: {key: r[key].translate(PLAIN) for key in ("given", "family", "company")},
    "no address": lambda r, c: {"email": ""},
    "no company": lambda r, c: {"company": ""},
    "private address": lambda r, c: {"email": f"{mailbox(r) or 'me'}{c.randrange(9999)}@postbox.example"},
    "tagged address": lambda r, c: readdressed(r, f"{mailbox(r)}+crm"),
    "shared mailbox": lambda r, c: {"email": f"info@{r['domain']}"},
    "switchboard": lambda r, c: {"phone": r["switchboard"]},
    "legal form": lambda r, c: {"company": r["company"] and r["company"] + c.choice([", Inc.", " GmbH"])},
    "new family name": lambda r, c: {"family": invented(c)},
    "umlauts spelled out": lambda r, c: {key: r[key].translate(SPELLED_OUT) for key in ("given", "family")},
    "slip in company": lambda r, c: {"company": r["company"] and slip(r["company"], c)},
    "company in the name": lambda r, c: {"form": "{given} {family} - {company}"},
    "address at a subdomain": lambda r, c: readdressed(r, host=f"eu.{r['email'].partition('@')[2]}"),
    "company's short name": lambda r, c: {"company": r["company"].partition(" ")[0]},
    "double-barrelled name": lambda r, c: {"family": f"{r['family']}-{invented(c)}"},
    "misread encoding": lambda r, c: {k: r[k].encode().decode("latin-1") for k in ("given", "family")},
    "company's initials": lambda r, c: {"company": initials(r["company"])},
    "pronouns and emoji": lambda r, c: {
        "form": c.choice(["{given} {family} (she/her)", "🚀 {given} {family}"])
    },
    "company as its website": lambda r, c: {"company": f"www.{r['domain']}"},
    "placeholder company": lambda r, c: {"company": c.choice(["Unknown", "TBD", "[not provided]"])},
    "department in company": lambda r, c: {"company": r["company"] and f"{r['company']} (EMEA)"},
    "names run together": lambda r, c: {"form": "{given}{family}"},
}
HELD_OUT = {
    "second work address": lambda r, c: readdressed(
        r, f"{r['given'][0]}{r['family']}".lower().translate(PLAIN)
    ),
    "middle name": lambda r, c: {"form": "{given} " + c.choice(list(GIVEN)) + " {family}"},
    "slip in address": lambda r, c: readdressed(r, slip(mailbox(r), c)),
}
ALL = TUNED | HELD_OUT


def invented(chance):
    return "".join(chance.choices(SYLLABLES, k=chance.choice([2, 2, 3]))).capitalize()


def companies(chance, count, twins):
    """One in twenty takes the first word of another's name, and the share `twins` takes all of it."""
    made = []
    for number in range(count):
        name, luck = f"{invented(chance)} {chance.choice(TRADES)}", chance.random()
        if made and luck < 0.05 + twins:
            other = chance.choice(made)["company"]
            name = other if luck < twins else f"{other.split()[0]} {chance.choice(TRADES)}"
        while luck >= twins and any(each["company"] == name for each in made):
            name = f"{invented(chance)} {chance.choice(TRADES)}"
        label = name.split()[0].lower().translate(PLAIN)
        taken = any(each["domain"] == f"{label}.example" for each in made)
        domain = f"{label}{number if taken else ''}.example"
        made.append({"company": name, "domain": domain, "switchboard": f"+1 555 {number:03} 0100"})
    return made


def staff(chance, company, common_names):
    """Family names repeat, and one in thirty has a namesake in the same company."""
    people = []
    for number in range(chance.choice([1, 2, 3, 5, 8, 25])):
        given = chance.choice(list(GIVEN))
        family = chance.choice(common_names) if chance.random() < 0.3 else invented(chance)
        if people and chance.random() < 1 / 30:
            given, family = people[-1]["given"], people[-1]["family"]
        local = f"{given}.{family}".lower().translate(PLAIN)
        local += str(number) if any(mailbox(each) == local for each in people) else ""
        phone = f"+1 555 {chance.randrange(10**7):07}" if chance.random() < 0.4 else ""
        own = {"given": given, "family": family, "email": f"{local}@{company['domain']}", "phone": phone}
        people.append(company | own | {"form": "{given} {family}"})
    return people


def write_export(folder, seed, kinds, size, twins):
    """Each person has one clean row and up to three with two kinds of mess each. Gives who is on each line."""
    chance = random.Random(seed)
    common_names = [invented(chance) for _ in range(20)]
    accounts, contacts = [], []
    for company in companies(chance, size, twins):
        name, domain = company["company"], company["domain"]
        spellings = [
            (f"{name}, Inc.", f"https://www.{domain}/about"),
            (name.upper(), ""),
            (f"The {name.replace('&', 'and')} Company", ""),
            (slip(name, chance), domain.upper()),
            (name.split()[0], domain),
        ]
        accounts += [
            (domain, row) for row in [(name, domain), *chance.sample(spellings, chance.randrange(3))]
        ]
        for person in staff(chance, company, common_names):
            for copy in range(chance.choice([1, 1, 2, 2, 3, 4])):
                row = person | ({"phone": ""} if copy and chance.random() < 0.5 else {})
                for kind in chance.sample(sorted(kinds), 2 if copy else 0):
                    row = row | kinds[kind](row, chance)
                cells = (row["form"].format(**row), row["email"], row["phone"], row["company"])
                contacts.append((person["email"], cells))
    return {
        "companies": _write(folder / "accounts.csv", ("Name", "Website"), accounts, chance),
        "contacts": _write(folder / "contacts.csv", ("Name", "Email", "Phone", "Company"), contacts, chance),
    }


def _write(path, header, rows, chance):
    chance.shuffle(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("Id", *header), *((n, *cells) for n, (_, cells) in enumerate(rows))])
    return {(str(path), line): truth for line, (truth, _) in enumerate(rows, 2)}


def resolve(folder, seed, kinds, size, twins=0.01):
    """By kind of node, the true identity and the node of each row; and the pairs of nodes in doubt."""
    truth = write_export(folder, seed, kinds, size, twins)
    graph = folder / "graph.db"
    ingest(graph, "org", None, read_exports([folder / "accounts.csv", folder / "contacts.csv"]))
    with database.transaction(database.open_graph(graph)) as connection:
        place = {each.id: (each.file, each.line) for each in connection.execute(sa.select(database.records))}
        nodes = connection.execute(sa.select(database.nodes))
        node_of = {(each.kind, place[record]): each.id for each in nodes for record in each.records.split()}
        doubts = set(map(tuple, connection.execute(sa.select(database.doubts.c["left_id", "right_id"]))))
    labelled = {
        kind: [(who, node_of[kind, at]) for at, who in lines.items()] for kind, lines in truth.items()
    }
    return labelled, doubts


def pair_counts(labelled, doubts):
    """Pairs of rows: rightly merged, merged, truly the same, and the same but only listed as doubtful."""
    groupings = (labelled, (node for _, node in labelled), (who for who, _ in labelled))
    nodes_of = defaultdict(list)
    for who, node in labelled:
        nodes_of[who].append(node)
    listed = sum(pair in doubts for nodes in nodes_of.values() for pair in combinations(sorted(nodes), 2))
    return *(sum(comb(size, 2) for size in Counter(each).values()) for each in groupings), listed
