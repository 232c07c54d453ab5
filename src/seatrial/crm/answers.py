"""Answer the seller's queries, live from the graph or from a snapshot."""

import itertools
import os
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from operator import attrgetter
from typing import Any

from seatrial.crm.interface import SellerData
from seatrial.crm.model import Kind
from seatrial.crm.selection import Row, Selection, excerpts, rank_of, rank_of_time, searched_text
from seatrial.world.data.interface import FromSnapshot
from seatrial.world.data.words import unaccented, word_start, words_of

# The methods return rows, which the interface turns into the declared types; it fills in defaults too.
# mypy: disable-error-code="override"


class _Answers(SellerData, abstract=True):
    def select(self, selection: Selection) -> list[Row]:
        raise NotImplementedError

    def _one(self, kind: Kind, id: str, until: datetime | None = None) -> Row | None:
        return next(iter(self.select(Selection(kind, id=id, until=until))), None)

    def _past(
        self, kind: Kind, link: tuple[str, str | None], limit: int, *, days: int = 0, words: str = ""
    ) -> list[Row]:
        now = self.now
        after = now - timedelta(days=days) if days else None
        return self.select(
            Selection(kind, limit, link=link, words=words_of(words), after=after, until=now, descending=True)
        )

    def find_companies(self, words: str, limit: int) -> Any:
        return self.select(Selection("companies", limit, words=words_of(words)))

    def get_company(self, company_id: str) -> Any:
        return self._one("companies", company_id)

    def find_contacts(self, words: str, company_id: str | None, limit: int) -> Any:
        return self.select(
            Selection("contacts", limit, link=("company_id", company_id), words=words_of(words))
        )

    def get_contact(self, contact_id: str) -> Any:
        return self._one("contacts", contact_id)

    def open_opportunities(self, company_id: str | None, limit: int) -> Any:
        return self.select(Selection("opportunities", limit, link=("company_id", company_id), only_open=True))

    def find_opportunities(self, words: str, company_id: str | None, limit: int) -> Any:
        link = ("company_id", company_id)
        return self.select(
            Selection("opportunities", limit, link=link, words=words_of(words), descending=True)
        )

    def recent_emails_with_contact(self, contact_id: str, days: int, limit: int) -> Any:
        return self._past("emails", ("contact_ids", contact_id), limit, days=days)

    def search_emails(self, words: str, company_id: str | None, limit: int) -> Any:
        return self._past("emails", ("company_ids", company_id), limit, words=words)

    def get_thread(self, thread_id: str, limit: int) -> Any:
        return self._past("emails", ("thread_id", thread_id), limit)

    def recent_meetings_with_contact(self, contact_id: str, days: int, limit: int) -> Any:
        return self._past("meetings", ("contact_ids", contact_id), limit, days=days)

    def upcoming_meetings(self, company_id: str | None, days: int, limit: int) -> Any:
        now, link = self.now, ("company_ids", company_id)
        return self.select(
            Selection("meetings", limit, link=link, after=now, until=now + timedelta(days=days))
        )

    def recent_transcripts(self, company_id: str | None, days: int, limit: int) -> Any:
        return self._past("transcripts", ("company_ids", company_id), limit, days=days)

    def search_transcripts(self, words: str, company_id: str | None, limit: int) -> Any:
        found = self._past("transcripts", ("company_ids", company_id), limit, words=words)
        return [{**row, "text": "", "excerpts": excerpts(row["text"], words_of(words))} for row in found]

    def get_transcript(self, transcript_id: str) -> Any:
        return self._one("transcripts", transcript_id, until=self.now)

    def recent_news(self, company_id: str, days: int, limit: int) -> Any:
        return self._past("news", ("company_id", company_id), limit, days=days)


class LiveSellerData(_Answers):
    """Answers from the graph: a SQLite file or a PostgreSQL URL, by default that in `SEATRIAL_GRAPH`."""

    def __init__(self, graph: str | os.PathLike[str] | None = None, **scope_and_now: Any) -> None:
        """Open the graph. Pass the scope as `org` and `user`, and optionally a fixed `now`."""
        from seatrial.crm.reading import GraphReader

        super().__init__(**scope_and_now)
        self._graph = GraphReader(graph, self.org, self.user)

    def select(self, selection: Selection) -> list[Row]:
        return self._graph.select(selection)

    def aggregate(self) -> dict[str, list[Row]]:
        return self._graph.everything(self.now)


class _Entry:
    """A row's sort key and search text. They are cached on the row, which never changes."""

    def __init__(self, kind: Kind, row: Any) -> None:
        self.kind, self.row, self.rank = kind, row, rank_of(kind, row)
        self.order = (self.rank, row["id"])
        row.derived = self

    @cached_property
    def text(self) -> str:
        return unaccented(searched_text(self.kind, self.row))


def _with_word(entries: Iterable[_Entry], word: str) -> Iterable[_Entry]:
    search = word_start(word).search
    return (each for each in entries if word in each.text and search(each.text))


class SnapshotSellerData(_Answers, FromSnapshot):
    """Answers from a snapshot of the graph."""

    def select(self, selection: Selection) -> list[Row]:
        entries = [
            getattr(row, "derived", None) or _Entry(selection.kind, row)
            for row in self._candidates(selection)
        ]
        if selection.after:
            after = rank_of_time(selection.after)
            entries = [each for each in entries if each.rank > after]
        if selection.until:
            until = rank_of_time(selection.until)
            entries = [each for each in entries if each.rank <= until]
        if selection.only_open:
            entries = [each for each in entries if each.row["open"]]
        found: Iterable[_Entry] = sorted(entries, key=attrgetter("order"), reverse=selection.descending)
        for word in selection.words:
            found = _with_word(found, word)
        return [each.row for each in itertools.islice(found, selection.limit)]

    def _candidates(self, selection: Selection) -> Iterable[Row]:
        table = self.tables[selection.kind]
        field, target = selection.link
        if selection.id is not None:
            return filter(None, [table.get(selection.id)])
        if target is None:
            return table
        return table.containing(field, target) if field.endswith("s") else table.where(**{field: target})
