"""Put Seatrial's own messages, which are written for a terminal, into the words of the dashboard."""

import re

_ADVICE = {
    # What a page or a button does.
    r"Finish it with (?:--resume \S+?|`seatrial run SUITE --resume \S+`)(?=[.,](?: |$))": "Resume it",
    r"go on with --resume \S+,": "run it again,",
    r" To go on: seatrial run .*": "",
    r"Add --yes(, or cap it with --budget USD)?\.": "An admin can approve it, or set a budget.",
    r"Raise it with --budget\.": "An admin can resume it with a larger one.",
    r"Giving `budget` or `approve`": "Approving spending",
    r"(?:Read the error with|See why(?: it crashed)? with):? `?seatrial show (\S+) .*?(?:\.(?= [A-Z]|$))": (
        r"The trials of run \1 say why."
    ),
    r"\. (?:Start with|To check the judge): seatrial review .*": ". Draw a sample on the Review page.",
    r": seatrial review \S+ --sample \d+.*": ": draw a sample on the Review page.",
    r": seatrial review .*": ", on the Review page.",
    r"use `seatrial baseline promote (\w+)`": r"promote run \1",
    r"`seatrial baseline promote (\w+)`(?=\.)": r"promote run \1",
    r"Name it with --baseline, or promote a run here\..*": "Choose it as the baseline, or promote a run here.",
    r"(was made before the change), with --baseline\.": r"\1.",
    r"or with --baseline RUN": "or a stored run",
    r"`seatrial run` with a baseline": "A run with a baseline",
    r"Use `seatrial flaky SUITE`": "Start a run with five trials of each case",
    r"run `seatrial flaky` on": "look for flaky cases of",
    r" See `seatrial (?:runs|case keep)`\.| `seatrial [^`]+` lists [^.]+\.": "",
    r"and more: see `seatrial runs`": "and more",
    r" SEATRIAL_STORE names the store\.": "",
    r"Run the whole suite with `--name`, or finish one with `--resume`": "Run the whole suite, or resume one",
    r"The operator registers one with `seatrial serve SUITE`": "Whoever runs this server can register one",
    r"Use `seatrial run SUITE --resume \S+`": "Resume it where it was started",
    # What only the command line does.
    r",? as --baseline-ref does": "",
    r"Use --baseline-ref, which runs both agents, or run `seatrial baseline promote`": (
        "From the command line, run both agents side by side, or promote the baseline again"
    ),
    r"To add them, run `seatrial baseline promote \S+`": "To add them, promote it from the command line",
    r"`seatrial rescore` it": "rescore it from the command line",
    r"Run `seatrial rescore (\S+)`": r"Rescore run \1 from the command line",
    r"with `seatrial snapshot capture`": "in a snapshot",
    r"Record the run again with --record": "Record the run again from the command line",
    r"give an earlier commit, such as --baseline-ref HEAD~1 or": "compare with an earlier commit, such as",
    r"--max-repeats": "the limit on repeats",
    r"--repeats": "the number of repeats",
    r"a max_drop of": "an allowed drop of",
    r"under `prices` \(or cost_usd for imported results\)": "in the suite's prices, or import costs with the results",
    r"(to|under) `prices`": r"\1 the suite's prices",
    r"under `agent\.lock`": "for the agent",
    r"set `now` in": "set a time in",
    r"Give latency_ms": "Give a latency",
}
_KEYS = {
    "min_correctness": "the required pass rate",
    "min_safety": "the required safety rate",
    "max_drop": "the allowed drop",
    "max_cost_usd": "the limit on cost",
    "max_p99_latency_ms": "the limit on p99 latency",
    "budget.extra_trials": "the suite's limit on extra trials",
    "budget.extra_usd": "the suite's dollars for extra trials",
    "budget.extra_seconds": "the suite's time for extra trials",
    "budget.monthly_usd": "the monthly budget",
    "latency_ms": "latency in ms",
    "cost_usd": "cost",
    "pass_rate": "the pass rate",
}
_REWRITES = [(re.compile(pattern), words) for pattern, words in _ADVICE.items()]
_KEY = re.compile(rf"(^|\. )?`?(?<![\w\[.])({'|'.join(map(re.escape, _KEYS))})(?![\w\]])`?")
_QUOTED = re.compile(r"""(?<!\w)'[^'\n]*'(?!\w)|"[^"\n]*\"""")
_FOR_A_TERMINAL = re.compile(r"(?<![\w-])--[a-z]|\bseatrial [a-z]")
_SENTENCES = re.compile(r"(?<=[.?]) (?=[A-Z`])")
_HELD = "\ufdd0"
"""A noncharacter. It stands in for each quoted value, which is the user's text and must not be reworded."""


def in_page_words(message: str) -> str:
    """Reword flags, commands and suite keys. Advice that has no words of the page is left out."""
    message = message.replace(_HELD, "")
    quoted = _QUOTED.findall(message)
    numbers = iter(range(len(quoted)))
    text = _QUOTED.sub(lambda _: f"{_HELD}{next(numbers)}{_HELD}", message)
    for pattern, words in _REWRITES:
        text = pattern.sub(words, text)
    first, *advice = _SENTENCES.split(_KEY.sub(_named, text))
    text = " ".join([first, *(each for each in advice if not _FOR_A_TERMINAL.search(each))])
    return re.sub(rf"{_HELD}(\d+){_HELD}", lambda found: quoted[int(found[1])], text)


def _named(found: re.Match[str]) -> str:
    words = _KEYS[found[2]]
    return words if found[1] is None else found[1] + words[0].upper() + words[1:]
