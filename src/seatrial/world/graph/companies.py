"""Deciding which records and references mean the same company."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from seatrial.world.graph.names import company_key, company_words, domain_of, near_keys, one_slip_apart
from seatrial.world.graph.records import CompanyRecord, Employer


@dataclass(eq=False)
class Firm:
    """The records of one company, by their ids, the earliest first."""

    records: list[tuple[str, CompanyRecord]] = field(default_factory=list)
    names: dict[str, None] = field(default_factory=dict)
    domains: dict[str, None] = field(default_factory=dict)


class Companies:
    """One domain with related names is one company; so is one name, unless its domains differ."""

    def __init__(self, records: Sequence[tuple[str, CompanyRecord]]) -> None:
        self.firms: list[Firm] = []
        self._by_domain: defaultdict[str, list[Firm]] = defaultdict(list)
        self._by_name: defaultdict[str, list[Firm]] = defaultdict(list)
        self._by_key: dict[str, Firm] = {}
        self._unsettled: dict[str, Firm] = {}
        for id, record in sorted(records, key=lambda each: not domain_of(each[1].domain)):
            firm = self._add(id, record)
            if record.key:
                self._by_key[record.key] = firm
        order = {id: number for number, (id, _) in enumerate(records)}
        for firm in self.firms:
            firm.records.sort(key=lambda each: order[each[0]])

    def _add(self, id: str, record: CompanyRecord) -> Firm:
        domain, name = domain_of(record.domain), company_key(record.name)
        if domain:
            fitting = [firm for firm in self._at(domain) if not name or _related(firm, record.name)]
        else:
            fitting = [self._unsettled[name]] if name in self._unsettled else self._by_name.get(name, [])
        firm = fitting[0] if len(fitting) == 1 else Firm()
        if not firm.records:
            self.firms.append(firm)
            if fitting and not domain:
                self._unsettled[name] = firm
        firm.records.append((id, record))
        self._learn(firm, record.name, domain)
        return firm

    def _learn(self, firm: Firm, name: str, domain: str) -> None:
        for written, key, known, index in (
            (name, company_key(name), firm.names, self._by_name),
            (domain, domain, firm.domains, self._by_domain),
        ):
            if key:
                known[written] = None
                if firm not in index[key]:
                    index[key].append(firm)

    def _at(self, domain: str) -> list[Firm]:
        """The companies at this domain, or else at the nearest domain above it."""
        while "." in domain and not self._by_domain.get(domain):
            domain = domain.partition(".")[2]
        return self._by_domain.get(domain, [])

    def at_address(self, addresses: Iterable[str]) -> Firm | None:
        return next((firms[0] for each in addresses if len(firms := self._at(domain_of(each))) == 1), None)

    def referred_to(self, id: str, employer: Employer, addresses: Sequence[str] = ()) -> Firm | None:
        """The company that record `id` names. One that no export lists is made from the reference."""
        if firm := self._by_key.get(employer.key) or self.at_address([employer.domain]):
            return firm
        if not company_key(employer.name):
            domain = domain_of(employer.domain)
            return self._add(id, CompanyRecord("", domain)) if domain else self.at_address(addresses)
        domains = [domain for each in addresses if (domain := domain_of(each))]
        named = self._by_name.get(company_key(employer.name), [])
        for domain in domains if len(named) != 1 else ():
            if len(related := [firm for firm in self._at(domain) if _related(firm, employer.name)]) == 1:
                self._learn(related[0], employer.name, "")
                return related[0]
        firm = named[0] if len(named) == 1 else self._add(id, CompanyRecord(employer.name, employer.domain))
        for domain in domains:
            if not firm.domains and not self._at(domain) and _named_after(domain, employer.name):
                self._learn(firm, "", domain)
        return firm

    def doubts(self) -> Iterator[tuple[Firm, Firm, str]]:
        for firms in self._by_domain.values():
            yield from ((firms[0], other, "one domain, but unrelated names") for other in firms[1:])
        near = defaultdict(list)
        for name, firms in self._by_name.items():
            yield from ((firms[0], other, "one name, but not one domain") for other in firms[1:])
            for key in near_keys(name):
                near[key].append(name)
        for names in near.values():
            for left, right in itertools.pairwise(names):
                if one_slip_apart(left, right) and self._by_name[left][0] is not self._by_name[right][0]:
                    yield self._by_name[left][0], self._by_name[right][0], "names that differ by one letter"


def _related(firm: Firm, name: str) -> bool:
    return not firm.names or any(
        _related_names(company_words(each), company_words(name)) for each in firm.names
    )


def _related_names(left: tuple[str, ...], right: tuple[str, ...]) -> bool:
    short, long = sorted((left, right), key=lambda words: len("".join(words)))
    joined = "".join(short)
    return (
        short[:1] == long[:1]
        or joined in ("".join(long), "".join(word[0] for word in long if word != "and"))
        or one_slip_apart(joined, "".join(long))
    )


def _named_after(domain: str, name: str) -> bool:
    return domain.partition(".")[0].replace("-", "") in (company_key(name), company_words(name)[0])
