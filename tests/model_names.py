"""The hosted models that the docs, the examples and the starter may name.

When one is retired, run `python -m tests.model_names OLD NEW`. It changes this list and every use.
"""

import re
import sys
from pathlib import Path

CURRENT = (
    "gpt-6.1-terra",  # In Chat Completions it takes tools only with `reasoning_effort="none"`.
    "gpt-6-luna",
    "gpt-5-search-api",
    "claude-sonnet-5-6",
    "claude-haiku-5-5",
    "gemini-3.8-flash",
    "deepseek-flash",
)

ROOT = Path(__file__).parents[1]
NAME = re.compile(
    r"\b(?:gpt-\d|claude-(?:opus|sonnet|haiku|fable|\d)|gemini-\d|deepseek-[a-z])(?:[\w.-]*\w)?"
)


def files():
    """Pages that report others' results name the models that were measured, and are left out."""
    folders = ("docs", "examples", "src/seatrial/demos")
    found = [ROOT / "README.md", *(path for folder in folders for path in (ROOT / folder).rglob("*"))]
    kinds = (".md", ".py", ".yaml", ".mjs", ".ts")
    left_out = {"explanation", "node_modules"}
    return [path for path in found if path.suffix in kinds and not left_out & {*path.relative_to(ROOT).parts}]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    old, new = sys.argv[1:]
    for path in (Path(__file__), *files()):
        path.write_text(NAME.sub(lambda found: new if found[0] == old else found[0], path.read_text()))
