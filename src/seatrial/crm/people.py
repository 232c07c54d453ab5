"""Decide which records and mentions refer to the same person.

An address, a profile page or a phone joins records whose names agree. Within one company a name is
enough, unless it fits two people or something speaks against it. The rest is listed as doubtful.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from seatrial.crm.names import (
    Likeness,
    PersonName,
    distinguishable,
    given_names_fit,
    likeness,
    near_keys,
    page_key,
    parse_name,
    personal_address,
    phone_key,
)
from seatrial.crm.records import PersonRecord

_MAX_GROUP_SIZE = 40
"""A name or key that more people than this share identifies none of them, so they are not compared."""


@dataclass(eq=False)
class Person:
    """A cluster of mentions of one person, with the evidence about them."""

    mentions: list[int]
    """Positions in the caller's list."""
    names: set[PersonName] = field(default_factory=set)
    addresses: set[str] = field(default_factory=set)
    pages: set[str] = field(default_factory=set)
    phones: set[str] = field(default_factory=set)
    companies: set[str] = field(default_factory=set)
    """Where the person works, or may."""
    mailboxes: set[str] = field(default_factory=set)
    """Each address at work, with the company in place of its domain, since it may have several."""
    is_contact: bool = False
    """Whether this is an existing contact. Two of those are never merged."""
    joined_to: "Person | None" = None

    @classmethod
    def of(cls, position: int, record: PersonRecord, companies: set[str], mailboxes: set[str]) -> "Person":
        return cls(
            [position],
            names=set(filter(None, [parse_name(record.name)] if "@" not in record.name else [])),
            addresses=set(filter(None, map(personal_address, record.addresses))),
            pages=set(filter(None, [page_key(record.profile.url)] if record.profile else [])),
            phones=set(filter(None, map(phone_key, record.phones))),
            companies=companies,
            mailboxes=mailboxes,
        )

    def as_contact(self, position: int) -> "Person":
        copy = Person([position], is_contact=True)
        copy._learn(self)
        return copy

    @property
    def root(self) -> "Person":
        person = self
        while person.joined_to:
            person = person.joined_to
        return person

    @cached_property
    def known_names(self) -> set[PersonName]:
        """The names, and those spelled by the addresses, which may show an earlier family name."""
        given = {name.given for name in self.names}
        spelled = filter(None, map(parse_name, self.addresses))
        return self.names | {name for name in spelled if not given or name.given in given}

    def absorb(self, other: "Person") -> None:
        other.joined_to = self
        self.mentions += other.mentions
        self.is_contact |= other.is_contact
        self._learn(other)

    def _learn(self, other: "Person") -> None:
        for evidence in ("names", "addresses", "pages", "phones", "companies", "mailboxes"):
            getattr(self, evidence).update(getattr(other, evidence))
        vars(self).pop("known_names", None)


Doubt = tuple[Person, Person, str]


def resolve_people(people: list[Person]) -> tuple[list[Person], list[Doubt]]:
    """Merge duplicates. Return the distinct people, and the pairs that were too doubtful to merge."""
    doubts = [
        *_join_by_key(people, "addresses", "one address, but different names"),
        *_join_by_key(people, "mailboxes", "one address, but different names"),
        *_join_by_key(people, "pages", "one profile page, but different names"),
    ]
    _join_by_phone(_roots(people))
    doubts += _join_by_name(_roots(people), Likeness.SAME)
    before = _roots(people)
    doubts += _join_by_name(before, Likeness.VARIANT)
    # A join can bring a name that allows another.
    if len(after := _roots(people)) < len(before):
        doubts += _join_by_name(after, Likeness.VARIANT)
    doubts += _namesakes_elsewhere(_roots(people))
    open_doubts = {frozenset((a.root, b.root)): (a.root, b.root, why) for a, b, why in reversed(doubts)}
    return _roots(people), [doubt for pair, doubt in open_doubts.items() if len(pair) == 2]


def _roots(people: Iterable[Person]) -> list[Person]:
    return [person for person in people if person.joined_to is None]


def _groups(
    keyed: Iterable[tuple[Person, Iterable[Hashable]]], most: float = _MAX_GROUP_SIZE
) -> list[list[Person]]:
    """Group people by shared key, in an order that does not depend on set iteration."""
    by_key = defaultdict(list)
    for person, keys in keyed:
        for key in keys:
            by_key[key].append(person)
    distinct = {tuple(group) for group in by_key.values() if 1 < len(group) <= most}
    return sorted(map(list, distinct), key=lambda group: [person.mentions[0] for person in group])


def _join_by_key(people: list[Person], evidence: str, reason: str) -> Iterator[Doubt]:
    for sharing in _groups(((person, getattr(person, evidence)) for person in _roots(people)), float("inf")):
        distinct: list[Person] = []
        for person in sorted(sharing, key=lambda each: not any(len(n.given) > 1 for n in each.names)):
            fitting = [
                each.root for each in distinct[:_MAX_GROUP_SIZE] if _may_share_key(each.root, person.root)
            ]
            if len(set(fitting)) != 1:
                distinct.append(person)
            elif fitting[0] is not person.root:
                fitting[0].absorb(person.root)
        yield from ((distinct[0], other, reason) for other in distinct[1:])


def _join_by_phone(people: list[Person]) -> None:
    for sharing in _groups((person, person.phones) for person in people):
        pairs = list(itertools.combinations(sharing, 2))
        if not any(itertools.starmap(_clearly_two, pairs)):  # or it is a switchboard
            for left, right in pairs:
                if _likeness(left.root, right.root):
                    _join_unless_conflicting(left.root, right.root)


def _may_share_key(left: Person, right: Person) -> bool:
    """Return whether two people with one key may be merged.

    A family name may change, but a given name that does not fit means a shared or mistyped address.
    """
    if left is right:
        return True
    if left.is_contact and right.is_contact:
        return False
    if left.mailboxes & right.mailboxes and {n.family for n in left.names} & {n.family for n in right.names}:
        return not _conflict(left, right)  # an unknown nickname: families share addresses, but not at work
    return not (left.names and right.names) or any(
        likeness(a, b) or given_names_fit(a.given, b.given) or _is_part_of(a, b) or _is_part_of(b, a)
        for a, b in itertools.product(left.names, right.names)
        if not distinguishable(a, b)
    )


def _is_part_of(part: PersonName, whole: PersonName) -> bool:
    if part.family == whole.family and whole.given.startswith(part.given):
        return True
    return {part.given, part.family} - {""} <= {whole.given, *whole.middle, whole.family}


def _likeness(left: Person, right: Person) -> Likeness:
    pairs = itertools.product(_fullest(left.known_names), _fullest(right.known_names))
    return max(itertools.starmap(likeness, pairs), default=Likeness.DIFFERENT)


def _fullest(names: set[PersonName]) -> set[PersonName]:
    """Prefer full names to initials: once J. Smith is known to be John, he no longer resembles Jane."""
    return {name for name in names if len(name.given) > 1 and name.family} or names


def _conflict(left: Person, right: Person) -> str:
    """Return why two people with similar names must not be merged, or ""."""
    if left.is_contact and right.is_contact:
        return "like names, but separate contacts"
    if left.pages and right.pages and not left.pages & right.pages:
        return "like names, but different profile pages"
    if any(itertools.starmap(distinguishable, itertools.product(left.names, right.names))):
        return "like names, but different middle names or generations"
    if left.mailboxes and right.mailboxes and not left.mailboxes & right.mailboxes:
        return "like names, but different work addresses"
    return ""


def _join_unless_conflicting(left: Person, right: Person) -> None:
    if left is not right and not _conflict(left, right):
        left.absorb(right)


def _clearly_two(left: Person, right: Person) -> bool:
    names = itertools.product(_fullest(left.known_names), _fullest(right.known_names))
    return bool(_conflict(left, right)) or not any(
        likeness(a, b) or given_names_fit(a.given, b.given) for a, b in names
    )


@lru_cache(maxsize=65536)
def _name_keys(name: PersonName) -> tuple[str, ...]:
    """Return blocking keys: two similar names share at least one."""
    if not name.family:
        return ()
    slips = (f"{name.given[0]} {near}" for near in near_keys(name.family))
    return *slips, *name.family_names, f"+{'+'.join(sorted(name.parts))}"


def _pairs_to_compare(people: list[Person]) -> Iterator[tuple[Person, Person]]:
    """Yield pairs of colleagues whose names may be similar, unless both are contacts already."""
    with_new_people = {company for person in people if not person.is_contact for company in person.companies}
    keyed = (
        (
            person,
            itertools.product(person.companies, {key for n in person.known_names for key in _name_keys(n)}),
        )
        for person in people
        if not with_new_people.isdisjoint(person.companies)
    )
    pairs = dict.fromkeys(pair for group in _groups(keyed) for pair in itertools.combinations(group, 2))
    return ((left, right) for left, right in pairs if not (left.is_contact and right.is_contact))


def _join_by_name(people: list[Person], least: Likeness) -> Iterator[Doubt]:
    alike = [(left, right) for left, right in _pairs_to_compare(people) if _likeness(left, right) >= least]
    candidates = defaultdict(list)
    for left, right in alike:
        if not _conflict(left, right):
            candidates[left].append(right)
            candidates[right].append(left)
    ambiguous = {
        person
        for person, others in candidates.items()
        if any(_clearly_two(a, b) for a, b in itertools.combinations(others, 2))
    }
    for left, right in alike:
        if not ambiguous & {left, right}:
            _join_unless_conflicting(left.root, right.root)
        if left.root is not right.root:
            yield left, right, _conflict(left.root, right.root) or "a name that fits more than one person"


def _namesakes_elsewhere(people: list[Person]) -> Iterator[Doubt]:
    keyed = ((person, {(n.given, n.family) for n in _fullest(person.names) if n.family}) for person in people)
    for left, right in _groups(keyed, most=2):
        if not left.companies & right.companies:
            yield left, right, "one name, but no company in common"
