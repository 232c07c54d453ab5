from msgspec.structs import replace

from seatrial.core.score import Trial
from seatrial.core.trace import Trace
from seatrial.report.terminal import open_console, print_rows
from seatrial.store.store import open_store
from seatrial.verdict.evaluate import compare_runs
from tests.verdict.runs import run_of


def test_a_comparison_keeps_to_the_floors_that_the_candidate_ran_under(tmp_path):
    old, lax = run_of("P" * 200, gate={"max_drop": 0.5}), run_of("P" * 170 + "F" * 30, gate={"max_drop": 0.5})
    held = replace(lax, run=replace(lax.run, id="held", settings={"floors": {"max_drop": 0.05}}))
    with open_store(tmp_path) as store:
        for each in (old, lax, held):
            store.import_run(
                each.run, each.cases, [Trial(result, Trace(), (), "") for result in each.results]
            )
        decisions = [compare_runs(store, old.run.id, each.run.id).verdict.decision for each in (lax, held)]
    assert decisions == ["ship", "block"]


def test_rows_line_up_and_stay_text(capsys):
    print_rows(open_console(), ["Case", ">Trials"], [["日本語", "1"], ["a\x1b\nb", "1,000"]])
    head, _, *rows = capsys.readouterr().out.splitlines()
    assert [head, *rows] == ["Case      Trials", "日本語         1", "a\\x1b b    1,000"]
