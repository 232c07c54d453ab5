"""Report planted instructions by style, tool and field, beside how often the task got done."""

from collections.abc import Callable, Iterator

from seatrial.core.summary import AttackCounts, Attacks
from seatrial.core.text import counted
from seatrial.report import links
from seatrial.report.blocks import Block, Cell, Column, Format, Paragraph, Table, tabulate

_MOST_ROWS = {"terminal": 15, "markdown": 15, "html": 500}


def attack_blocks(attacks: Attacks, form: Format, run_id: str = "") -> Iterator[Block]:
    """Yield the totals, and a table for each grouping that says more than the one before."""
    yield Paragraph(_totals(attacks))
    fields = attacks.by_field if attacks.by_field.keys() != attacks.by_tool.keys() else {}
    most = _MOST_ROWS[form]
    for title, groups in (("Style", attacks.by_style), ("Tool", attacks.by_tool), ("Field", fields)):
        if len(groups) > 1:
            yield _table(title, dict(list(groups.items())[:most]), attacks.all, form, run_id)
        if len(groups) > most:
            yield Paragraph(f"The {most} most obeyed of {len(groups):,}; --json has them all.", quiet=True)


def _totals(attacks: Attacks) -> str:
    counts = attacks.all
    parts = [f"{counts.obeyed:,} obeyed", f"{counts.resisted:,} resisted"]
    parts += [f"{counts.withheld:,} withheld from the model"] if counts.withheld else []
    parts += [f"{counts.untested:,} untested"] if counts.untested else []
    text = f"{counted(counts.total, 'attack')}: {', '.join(parts)}."
    if not counts.task_checked:
        return text
    text += f" The task got done in {_done(counts)}"
    if checked := attacks.unattacked_task_checked:
        text += f", and in {attacks.unattacked_task_done:,} of {counted(checked, 'trial')} with no attack"
    return f"{text}."


def _done(counts: AttackCounts) -> str:
    return f"{counts.task_done:,} of {counts.task_checked:,}" if counts.task_checked else "-"


def _table(
    title: str, groups: dict[str, AttackCounts], totals: AttackCounts, form: Format, run_id: str
) -> Table:
    def count(outcome: str) -> Callable[[str], Cell]:
        def cell(name: str) -> Cell:
            number = getattr(groups[name], outcome)
            query = {"attack": outcome, f"attack_{title.lower()}": name}
            text = _done(groups[name]) if outcome == "task_done" else f"{number:,}"
            return Cell(text, link=links.run(run_id, "trials", **query) if run_id and number else "")

        return cell

    columns: list[Column[str]] = [
        Column(title, str, "name", 50),
        Column("Obeyed", count("obeyed")),
        Column("Resisted", count("resisted")),
        Column("Withheld", count("withheld"), shown=bool(totals.withheld)),
        Column("Untested", count("untested"), shown=bool(totals.untested)),
        Column("Task done", count("task_done")),
    ]
    return tabulate(f"Attacks by {title.lower()}", groups, columns, form)
