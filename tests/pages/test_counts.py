"""The counts of attacks and labels lead to the trials that they count."""

import html
import re

from msgspec.structs import replace

from seatrial.core.score import Attack
from tests.history.runs import outcomes, save


def test_each_count_of_attacks_and_labels_links_to_as_many_trials(serve):
    made = outcomes("1" * 12)
    results = [
        replace(
            each,
            dimensions={"correctness": 1},
            label=("a&b" if number < 5 else "c", "c" if number % 4 else "a&b"),
            attacks=(
                Attack(
                    "obeyed" if number % 3 else "resisted",
                    "mail" if number < 7 else "web",
                    f"hits.{number}.{'title' if number % 2 else 'body'}",
                    "plain" if number < 4 else None,
                ),
            ),
        )
        for number, each in enumerate(made.results)
    ]
    save(replace(made, results=results))
    http = serve().http
    page = http.get("/runs/run").text
    found = re.findall(r'<a href="([^"]*(?:attack|expected_label)=[^"]*)">(\d+)', page)
    for name in ("attack_style", "attack_tool", "attack_field", "task_done", "given_label"):
        assert any(name in link for link, _ in found)
    for link, count in found:
        assert len(http.get("/api" + html.unescape(link)).json()["items"]) == int(count), link
