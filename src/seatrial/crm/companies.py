"""Decide which records and references refer to the same company."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from seatrial.core.matching.names import one_typo_apart
from seatrial.crm.names import company_key, company_words, domain_of, near_keys
from seatrial.crm.records import CompanyRecord, Employer, short_key

_MOST_RESEMBLING = 10
"""A name that fits more companies than this, such as "First", says nothing."""


@dataclass(eq=False)
class CompanyCluster:
    """The records of one company, by their ids, the earliest first."""

    records: list[tuple[str, CompanyRecord]] = field(default_factory=list)
    names: dict[str, None] = field(default_factory=dict)
    domains: dict[str, None] = field(default_factory=dict)
    candidates: list["CompanyCluster"] = field(default_factory=list)
    """For one known only by a name that is ambiguous, short or misspelt: the companies that it may be."""


class Companies:
    """Merges companies that have one domain and related names, or one name and no conflicting domain."""

    def __init__(self, records: Sequence[tuple[str, CompanyRecord]]) -> None:
        self.firms: list[CompanyCluster] = []
        self._by_domain: defaultdict[str, list[CompanyCluster]] = defaultdict(list)
        self._by_name: defaultdict[str, list[CompanyCluster]] = defaultdict(list)
        self._by_key: dict[str, CompanyCluster] = {}
        for id, record in sorted(records, key=lambda each: not domain_of(each[1].domain)):
            firm = self._add(id, record)
            if record.key:
                self._by_key[short_key(record.key)] = firm
        self._resembling: defaultdict[str, list[CompanyCluster]] = defaultdict(list)
        for firm in self.firms:
            for key in {key for name in firm.names for key in _loose_keys(name)}:
                self._resembling[key].append(firm)
        order = {id: number for number, (id, _) in enumerate(records)}
        for firm in self.firms:
            firm.records.sort(key=lambda each: order[each[0]])

    def _add(self, id: str, record: CompanyRecord) -> CompanyCluster:
        domain, name = domain_of(record.domain), company_key(record.name)
        if domain:
            fitting = [firm for firm in self._at(domain) if not name or _related(firm, record.name)]
        else:
            fitting = [firm for firm in self._by_name.get(name, []) if not firm.candidates]
        firm = fitting[0] if len(fitting) == 1 else CompanyCluster()
        if not firm.records:
            self.firms.append(firm)
            firm.candidates = [] if domain else fitting
        firm.records.append((id, record))
        self._learn(firm, record.name, domain)
        return firm

    def _learn(self, firm: CompanyCluster, name: str, domain: str) -> None:
        for written, key, known, index in (
            (name, company_key(name), firm.names, self._by_name),
            (domain, domain, firm.domains, self._by_domain),
        ):
            if key:
                known[written] = None
                if firm not in index[key]:
                    index[key].append(firm)

    def _at(self, domain: str) -> list[CompanyCluster]:
        """Return the companies at this domain, or else at its nearest parent domain."""
        while "." in domain and not self._by_domain.get(domain):
            domain = domain.partition(".")[2]
        return self._by_domain.get(domain, [])

    def at_address(self, addresses: Iterable[str]) -> CompanyCluster | None:
        return next((firms[0] for each in addresses if len(firms := self._at(domain_of(each))) == 1), None)

    def is_work_address(self, address: str, firm: CompanyCluster | None) -> bool:
        """Return whether an address is for work.

        Where the employer's domain is known, an address at a domain of no company is a private one.
        """
        domain = domain_of(address)
        return bool(self._at(domain) if firm and (firm.domains or firm.candidates) else domain)

    def referred_to(
        self, id: str, employer: Employer, addresses: Sequence[str] = ()
    ) -> CompanyCluster | None:
        """Return the company that record `id` names, creating it if no export lists it."""
        if firm := self._by_key.get(short_key(employer.key)) or self.at_address(
            [employer.domain, employer.name]
        ):
            return firm
        if not company_key(employer.name):
            domain = domain_of(employer.domain)
            return self._add(id, CompanyRecord("", domain)) if domain else self.at_address(addresses)
        domains = [domain for each in addresses if (domain := domain_of(each))]
        named = self._by_name.get(company_key(employer.name), [])
        for domain in domains:
            related = [firm for firm in self._at(domain) if _related(firm, employer.name)]
            if len(related) != 1:
                continue
            if related == named:
                return related[0]
            resembling = self._resembled_by(employer.name)
            if len(named) != 1 or related[0] in resembling:
                if not named and not resembling:
                    self._learn(related[0], employer.name, "")
                return related[0]
        known = named[0] if len(named) == 1 else next((each for each in named if each.candidates), None)
        firm = known or self._add(id, CompanyRecord(employer.name, employer.domain))
        if not named:
            firm.candidates = self._resembled_by(employer.name)
        for domain in domains:
            if not firm.domains and not self._at(domain) and _named_after(domain, employer.name):
                self._learn(firm, "", domain)
        return firm

    def _resembled_by(self, name: str) -> list[CompanyCluster]:
        """Return the companies of whose name this is the start, the initials or a misspelling."""
        key = company_key(name.partition(" (")[0]) or company_key(name)  # without a region or a department
        groups = (self._resembling.get(each, []) for each in sorted(near_keys(key)))
        near = dict.fromkeys(firm for group in groups if len(group) <= _MOST_RESEMBLING for firm in group)
        return [
            firm
            for firm in near
            if any(
                key in _short_forms(company_words(each)) or one_typo_apart(company_key(each), key)
                for each in firm.names
            )
        ]

    def doubts(self) -> Iterator[tuple[CompanyCluster, CompanyCluster, str]]:
        for firm in self.firms:
            yield from (
                (firm, other, "a like name, but no domain to confirm it") for other in firm.candidates
            )
        for firms in self._by_domain.values():
            yield from ((firms[0], other, "one domain, but unrelated names") for other in firms[1:])
        near = defaultdict(list)
        for name, listed in self._by_name.items():
            firms = [firm for firm in listed if not firm.candidates]
            yield from ((firms[0], other, "one name, but not one domain") for other in firms[1:])
            for key in near_keys(name):
                near[key].append(name)
        for names in near.values():
            for left, right in itertools.pairwise(names):
                if one_typo_apart(left, right) and self._by_name[left][0] is not self._by_name[right][0]:
                    yield self._by_name[left][0], self._by_name[right][0], "names that differ by one letter"


def _loose_keys(name: str) -> set[str]:
    return near_keys(company_key(name)) | _short_forms(company_words(name))


def _short_forms(words: tuple[str, ...]) -> set[str]:
    return {*itertools.accumulate(words), "".join(word[0] for word in words if word != "and")}


def _related(firm: CompanyCluster, name: str) -> bool:
    return not firm.names or any(
        _related_names(company_words(each), company_words(name)) for each in firm.names
    )


def _related_names(left: tuple[str, ...], right: tuple[str, ...]) -> bool:
    short, long = sorted((left, right), key=lambda words: len("".join(words)))
    joined = "".join(short)
    return (
        short[:1] == long[:1]
        or joined in _short_forms(long)
        or one_typo_apart(joined, "".join(long))
        or one_typo_apart("".join(short[:1]), "".join(long[:1]))
    )


def _named_after(domain: str, name: str) -> bool:
    return domain.partition(".")[0].replace("-", "") in (company_key(name), company_words(name)[0])
