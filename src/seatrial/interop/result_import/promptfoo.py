"""Read the JSON or JSONL results of `promptfoo eval --output`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from seatrial.core.base import Json, digest
from seatrial.files.scalars import plain
from seatrial.files.text import input_error
from seatrial.interop.rows import ImportedTrial, ResultFile, validate_row

_PROVIDER_ERROR = 2


def read_promptfoo(records: list[Any], path: Path, pick: str | None) -> ResultFile:
    try:
        results = _one_column(list(map(plain, records)), path, pick)
        results.sort(key=lambda result: result["testIdx"])
        tasks = [digest([each["testCase"].get("vars"), each["testCase"].get("assert")]) for each in results]
        trials = [
            ImportedTrial(
                validate_row({"case": case, **_outcome(result), **_usage(result)}, path, case),
                task=task,
                variables=result["testCase"].get("vars"),
            )
            for case, task, result in zip(_case_ids(results, tasks), tasks, results, strict=True)
        ]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise input_error(
            path, None, f"This is not a promptfoo result file of a known form ({error!r})."
        ) from None
    return ResultFile("promptfoo", trials)


def _one_column(results: list[Any], path: Path, pick: str | None) -> list[Any]:
    """Select the results of one provider and prompt, since each pair is an agent and a run has one agent."""
    columns = {
        each["promptIdx"]: (each["provider"].get("label") or each["provider"]["id"], each["prompt"]["label"])
        for each in results
    }
    chosen = [index for index, names in columns.items() if pick in (None, str(index + 1), *names)]
    if results and len(chosen) != 1:
        choices = "".join(
            f"\n  {index + 1}  {provider}, prompt {prompt[:60]!r}"
            for index, (provider, prompt) in sorted(columns.items())
        )
        raise input_error(path, None, f"Choose one provider and prompt with --pick, by its number:{choices}")
    return [each for each in results if each["promptIdx"] == chosen[0]]


def _case_ids(results: list[Any], tasks: list[str]) -> list[str]:
    """Derive ids from each test's description, or else its variables: tests have no ids, and positions shift."""
    tests = [result["testCase"] for result in results]
    names = [str(test.get("description") or f"test-{digest(test.get('vars'))[:8]}") for test in tests]
    sharing = defaultdict(set)
    for name, task in zip(names, tasks, strict=True):
        sharing[name].add(task)
    return [
        name if len(sharing[name]) == 1 else f"{name}-{task[:8]}"
        for name, task in zip(names, tasks, strict=True)
    ]


def _outcome(result: Any) -> dict[str, Json]:
    grading = result.get("gradingResult") or {}
    checks = grading.get("componentResults") or []
    if result.get("failureReason") == _PROVIDER_ERROR or (result.get("error") and not grading):
        return {"error": result.get("error") or "the provider failed"}
    if not (checks or result["testCase"].get("assert")):
        return {"error": "the test has no assertions, so nothing was checked"}
    # promptfoo records a grader's outage as a failure.
    broken = [each for each in checks if (each.get("metadata") or {}).get("graderError")]
    if broken and all(each["pass"] or each in broken for each in checks):
        return {"error": f"the grader failed: {broken[0].get('reason')}"}
    score = result.get("score")
    return {
        "passed": result["success"],
        "score": score if score is not None and 0 <= score <= 1 else None,
        "reason": "" if result["success"] else grading.get("reason"),
    }


def _usage(result: Any) -> dict[str, Json]:
    response = result.get("response") or {}
    said = {"output": response["output"]} if "output" in response else {}
    if response.get("cached"):  # Its cost and time are the cache's, not the agent's.
        return said
    tokens = response.get("tokenUsage") or {}
    counts = {"input_tokens": tokens.get("prompt"), "output_tokens": tokens.get("completion")}
    said["latency_ms"] = result.get("latencyMs")
    if any(counts.values()):
        return said | counts | {"cost_usd": response.get("cost")}
    return said | {"cost_usd": response.get("cost") or None}  # With no tokens counted, zero means unknown.
