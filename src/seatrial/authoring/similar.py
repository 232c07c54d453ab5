"""Find cases that are similar in meaning to a text, and near-duplicates within a suite."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from seatrial.authoring import vector_index
from seatrial.authoring.vector_index import Entry, Kind, Match
from seatrial.core.errors import InputError
from seatrial.core.held_out import without_held_out
from seatrial.core.suite import Embeddings, Suite
from seatrial.core.text import counted
from seatrial.providers.client import Client
from seatrial.runner.project import LocalProject
from seatrial.runner.scorers import open_cache
from seatrial.runner.standalone import open_upstream
from seatrial.scoring.embedding import Embedder
from seatrial.scoring.similarity import NearDuplicate, near_duplicates
from seatrial.store.store import Store

if TYPE_CHECKING:
    from rich.console import Console

_MAX_SHOWN = 30


async def find_duplicates(store: Store, suite: Suite, at_least: float) -> list[NearDuplicate]:
    async with AsyncExitStack() as stack:
        return await near_duplicates(await _open_embedder(stack, store, suite), suite.cases, at_least)


async def find_similar(
    store: Store, text: str, suites: Sequence[Suite], kind: Kind, limit: int
) -> list[Match]:
    """Update the index for `suites` and search them. With no suites, search all that were indexed before."""
    if not text.strip():
        raise InputError("The text to search for is blank.")
    vector_index.prepare(store.db)
    known = (
        Suite(name="", cases=(), embeddings=Embeddings(model))
        for model in vector_index.models(store.db, kind)
    )
    found: dict[tuple[str, str], Match] = {}
    for suite in suites or known:
        async with AsyncExitStack() as stack:
            embedder = await _open_embedder(stack, store, suite)
            if suites:
                await _index(store, embedder, without_held_out(suite))
            (vector,) = await embedder.embed([text])
        within = [suite.name] if suites else []
        matches = vector_index.nearest(store.db, kind, suite.embeddings.model, vector, within, limit)
        found |= {(each.suite, each.case): each for each in matches}
    if not found:
        what = "a `similar_to` golden answer" if kind == "golden" else "an input"
        hint = "" if suites else " Name a suite's file after the text, which adds it to the index."
        raise InputError(f"No case to search has {what}.{hint}")
    return sorted(found.values(), key=lambda each: -each.similarity)[:limit]


async def _open_embedder(stack: AsyncExitStack, store: Store, suite: Suite) -> Embedder:
    client = Client(open_upstream(stack, LocalProject(suite.source.folder), suite, store, run_id=""))
    return Embedder(suite.embeddings, client, await open_cache(stack, store))


async def _index(store: Store, embedder: Embedder, suite: Suite) -> None:
    kinds: dict[Kind, dict[str, str]] = {
        "input": {case.id: case.text for case in suite.cases if case.text.strip()},
        "golden": {case.id: case.expect.similar_to.text for case in suite.cases if case.expect.similar_to},
    }
    for kind, texts in kinds.items():
        embedded = await embedder.embed_once(list(texts.values()))
        entries = list(map(Entry, texts, texts.values(), embedded))
        vector_index.replace_suite(store.db, suite.name, kind, suite.embeddings.model, entries)


def print_duplicates(console: "Console", suite: Suite, found: Sequence[NearDuplicate]) -> None:
    from seatrial.report.terminal import plain, print_more, table

    console.print(f"Near-duplicates: {len(found):,} of {counted(len(suite.cases), 'case')}.")
    if not found:
        return
    inputs = {case.id: case.text for case in suite.cases}
    rows = table("Case", "Is like", ">Similarity", "Checks")
    for each in found[:_MAX_SHOWN]:
        pair = (plain(f"{case}: {inputs[case]}", most=80) for case in (each.case, each.earlier))
        rows.add_row(*pair, f"{each.similarity:.2f}", "same" if each.same_checks else "differ")
    console.print(rows)
    print_more(console, len(found) - _MAX_SHOWN)
    console.print("\nThey overstate the evidence. Delete one of each pair, or give both the same `group`.")


def print_matches(console: "Console", matches: Sequence[Match]) -> None:
    from seatrial.report.terminal import plain, table

    made = table(">Similarity", "Suite", "Case", "Text")
    for each in matches:
        made.add_row(f"{each.similarity:.2f}", plain(each.suite), plain(each.case), plain(each.text, most=80))
    console.print(made)
