from statistics import stdev

import pytest
from scipy import stats

from benchmarks.published_results import BENCHMARKS, Audit


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_sample_of_published_results_comes_out_of_the_commands(name, public_data, tmp_path):
    audit = Audit(tmp_path, most=2)
    BENCHMARKS[name](public_data / name, audit)
    assert audit.wrong == []
    assert audit.checked >= 15


def test_figures_of_made_up_single_attempts(tmp_path):
    """Both pass 3 of the 12 cases. The baseline alone passes 1, and the candidate alone 6."""
    audit = Audit(tmp_path)
    marks = {"a": [1] * 4 + [0] * 8, "b": [0] + [1] * 9 + [0] * 2}
    for label, passes in marks.items():
        run = audit.imported("s", label, ({"case": n, "passed": each} for n, each in enumerate(passes)))
        wilson = stats.binomtest(sum(passes), 12).proportion_ci(method="wilson")
        audit.same(label, run["pass_rate_interval"], list(wilson))
    expected = {"n": 12, "mean_a": 4 / 12, "mean_b": 9 / 12, "diff_b_minus_a": 5 / 12}
    expected["mcnemar_exact_p"] = 2 * (1 + 7) / 2**7
    expected["welch_p"] = stats.ttest_ind(*marks.values(), equal_var=False).pvalue
    expected["cohen_d_pooled"] = 5 / 12 / ((8 / 33 + 9 / 44) / 2) ** 0.5
    audit.pair("a", "b", expected)
    assert (audit.wrong, audit.checked) == ([], 11)


def test_figures_of_made_up_repeats_with_transcripts(tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Find it."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Gone.", "error": True},
        {"role": "assistant", "content": "It is gone."},
    ]
    rows = [
        {"case": case, "repeat": repeat, "score": int(repeat < successes), "messages": messages}
        | {"cost_usd": case / 10, "latency_ms": 100 * (3 * case + repeat)}
        for case, successes in enumerate([3, 2, 0, 1])
        for repeat in range(3)
    ]
    audit = Audit(tmp_path)
    expected = {
        "pass_rate": 1 / 2,
        "pass_rate_se": stdev([1, 2 / 3, 0, 1 / 3]) / 2,
        "pass_hat_k": {"1": 1 / 2, "2": (1 + 1 / 3) / 4, "3": 1 / 4},
        "pass_at_k": {"1": 1 / 2, "2": (2 + 2 / 3) / 4, "3": 3 / 4},
        "mean_cost_usd": 0.15,
        "latency_ms": {"p50": 550, "p95": 1045, "p99": 1089},
    }
    audit.same("run", audit.imported("s", "a", rows), expected)
    audit.same("tool calls", audit.tool_calls("a"), 12)
    audit.imported("s", "b", (row | {"score": 1} for row in rows))
    [comparison] = audit.seatrial("compare", "a", "b")
    paired = stats.ttest_rel([1, 2 / 3, 0, 1 / 3], [1] * 4).pvalue
    audit.same("paired", comparison["metrics"]["pass_rate"], {"diff": 1 / 2, "p_value": paired})
    assert (audit.wrong, audit.checked) == ([], 15)
