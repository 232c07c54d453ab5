"""Pages give advice in their own words."""

import ast
import re
from pathlib import Path

import pytest

import seatrial
from seatrial.server.pages.wording import in_page_words

SHOWN_ON_RUN_PAGES = ("analysis/*.py", "verdict/judge/judged.py", "runner/budget.py", "store/baselines.py")
TERMINAL_WORDS = re.compile(r"(?<!\w)--[a-z]|seatrial [a-z]|\b(min|max)_[a-z]|budget\.[a-z]+_")


def messages_in(node):
    """Every sentence in the source, with a made-up id for each value in it. Docstrings are left out."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(each.value if isinstance(each, ast.Constant) else "a1" for each in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from messages_in(child)


def test_no_message_of_a_verdict_or_a_budget_keeps_a_flag_a_command_or_a_key():
    files = [file for pattern in SHOWN_ON_RUN_PAGES for file in Path(seatrial.__file__).parent.glob(pattern)]
    found = [each for file in files for each in messages_in(ast.parse(file.read_text()))]
    sentences = [each for each in found if " " in each and not each.lstrip("`").startswith("seatrial ")]
    assert sum(bool(TERMINAL_WORDS.search(each)) for each in sentences) > 30
    assert [each for each in map(in_page_words, sentences) if TERMINAL_WORDS.search(each)] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Finish it with --resume ab12.", "Resume it."),
        ("2 passed, and min_correctness is 85%.", "2 passed, and the required pass rate is 85%."),
        ("max_cost_usd is set.", "The limit on cost is set."),
        ("Label the rest: seatrial review ab12 --all", "Label the rest, on the Review page."),
        ("It broke. Try --something-new. Or wait.", "It broke. Or wait."),
        ("No case has the tag 'max_drop'. Did you mean '--repeats'?", None),
        ("A safety check failed: not_contains[max_drop].", None),
    ],
)
def test_advice_is_reworded_and_users_text_is_not(message, shown):
    assert in_page_words(message) == (shown or message)
