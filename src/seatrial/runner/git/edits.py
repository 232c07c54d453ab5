"""Find what a change did to its own suite since an earlier commit."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from seatrial.analysis.policy import loosened
from seatrial.core.case import CaseInfo
from seatrial.core.errors import InputError
from seatrial.core.run import Edits
from seatrial.core.suite import Suite
from seatrial.runner.git.checkout import Checkout
from seatrial.runner.project import ProjectSource
from seatrial.suites.digests import describe_cases
from seatrial.suites.references import with_all_imports
from seatrial.suites.select import Selection, select

if TYPE_CHECKING:
    from seatrial.store.store import Store


def edits_since(
    checkout: Checkout, project: ProjectSource, now: Suite, selection: Selection, store: "Store | None" = None
) -> Edits:
    """Compare `now`, a suite of `project`, with the checkout's version of it."""
    if before := checkout.suite(now, store):
        before, now = (
            with_all_imports(before, checkout.project.boundary),
            with_all_imports(now, project.boundary),
        )
        return _edits_between(before, now, selection)
    return Edits(cases=0, is_new=True, removed=checkout.suites_replaced_by(now))


def _edits_between(before: Suite, now: Suite, selection: Selection) -> Edits:
    """An added check counts as an edit: if both agents fail it, it hides that only one of them is broken."""
    old, new = ({info.id: info for info in describe_cases(each, each.cases)} for each in (before, now))
    edited = {id for id, info in old.items() if id not in new or new[id].digest != info.digest}
    chosen = {case.id: None for case in select(now, selection)}
    held = chosen.keys() & old.keys()
    with suppress(InputError):  # The selection may name a tag or a case that is new.
        held |= {case.id for case in select(before, selection)}
    return Edits(
        cases=len(held),
        changed=tuple(id for id in old if id in held and (id in edited or id not in chosen)),
        protected=tuple(
            id
            for id, info in old.items()
            if (info.critical or info.safety)
            and (id in edited or info.critical > new[id].critical or (id in held and id not in chosen))
        ),
        added=tuple(id for id in chosen if id not in old),
        rejudged=any(_has_another_judge(info, new.get(id)) for id, info in old.items()),
        loosened=tuple(_loosened(before, now)),
    )


def _loosened(before: Suite, now: Suite) -> Iterator[str]:
    yield from loosened(before.gate, now.gate)
    if now.repeats < before.repeats:
        yield f"repeats went from {before.repeats} to {now.repeats}"
    if now.gate.max_cost_usd is not None:
        repriced = (model for model, price in now.prices.items() if price != before.prices.get(model))
        yield from (f"max_cost_usd is measured with a new price for {model}" for model in repriced)


def _has_another_judge(then: CaseInfo, now: CaseInfo | None) -> bool:
    return bool(then.judge and now and now.judge and now.judge != then.judge)
