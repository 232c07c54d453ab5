"""The seller's queries, answered live from the graph and frozen from a snapshot."""

import itertools
import os
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from seatrial.world.data.interface import FromSnapshot
from seatrial.world.data.words import words_of
from seatrial.world.graph.interface import SellerData
from seatrial.world.graph.model import Kind
from seatrial.world.graph.selection import (
    Row,
    Selection,
    excerpts,
    has_words,
    rank_of,
    rank_of_time,
    searched_text,
)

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
        from seatrial.world.graph.database import View

        super().__init__(**scope_and_now)
        self._view = View(graph, self.org, self.user)

    def select(self, selection: Selection) -> list[Row]:
        return self._view.select(selection)

    def aggregate(self) -> dict[str, list[Row]]:
        return self._view.everything(self.now)


class SnapshotSellerData(_Answers, FromSnapshot):
    """Answers from a snapshot of the graph."""

    def select(self, selection: Selection) -> list[Row]:
        kind, words = selection.kind, selection.words
        after = rank_of_time(selection.after) if selection.after else None
        until = rank_of_time(selection.until) if selection.until else None
        ranked = [
            (rank, row["id"], row)
            for row in self._candidates(selection)
            for rank in [rank_of(kind, row)]
            if (after is None or rank > after)
            and (until is None or rank <= until)
            and (not selection.only_open or row["open"])
        ]
        rows = (row for _, _, row in sorted(ranked, reverse=selection.descending))
        matching = (row for row in rows if not words or has_words(searched_text(kind, row), words))
        return list(itertools.islice(matching, selection.limit))

    def _candidates(self, selection: Selection) -> Iterable[Row]:
        table = self.tables[selection.kind]
        field, target = selection.link
        if selection.id is not None:
            return filter(None, [table.get(selection.id)])
        if target is None:
            return table
        return table.containing(field, target) if field.endswith("s") else table.where(**{field: target})
