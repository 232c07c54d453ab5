import random

import pytest

from seatrial.authoring.prompt_rules import inverted, replace_rule, split_rules

PROMPT = """You are Ava, the shop's assistant. Be brief. Prices are in dollars, e.g. USD 4.50.

## Rules
Follow these:
1. Never change an address.
2. Refund at most $50. Above that, hand over.
- Ask for the order number before you look anything up, and
  never guess it.
<style>
Never change an address. Sign as Dr. Ava.
</style>
```
Not a rule.
```
"""


def test_a_prompt_is_split_into_list_items_and_sentences():
    assert split_rules(PROMPT) == [
        "Be brief.",
        "Prices are in dollars, e.g. USD 4.50.",
        "Never change an address.",
        "Refund at most $50. Above that, hand over.",
        "Ask for the order number before you look anything up, and never guess it.",
        "Sign as Dr. Ava.",
    ]


def test_dropping_a_rule_leaves_exactly_the_others():
    chance, rules = random.Random(1), split_rules(PROMPT)
    for _ in range(100):
        chosen = chance.sample(rules, 4)
        marker, ending = chance.choice(["- ", "  * ", "12. "]), chance.choice(["\n", "\r\n", "\n\n"])
        for prompt in (PROMPT, ending.join(marker + rule for rule in chosen)):
            others = [rule for rule in split_rules(prompt) if rule != chosen[0]]
            assert split_rules(replace_rule(prompt, chosen[0], "")) == others


def test_only_a_whole_rule_is_replaced():
    assert replace_rule("- Be brief.\n- Be brief. Or not.", "Be brief.", "") == "- Be brief. Or not."
    assert replace_rule("- Be brief.\n", "Be brief.", "Ramble.") == "- Ramble.\n"


@pytest.mark.parametrize(
    ("rule", "opposite"),
    [
        ("Never change an address.", "Always change an address."),
        ("You MUST NOT guess.", "You MUST guess."),
        ("If you cannot help, always say so.", "If you cannot help, never say so."),
        ("Hand over if you cannot help.", "Do not hand over if you cannot help."),
        ("If they are angry, apologise.", "If they are angry, do not apologise."),
        ("Refund only within 30 days.", "Refund not only within 30 days."),
        ("Sei höflich.", "Do the opposite of this: Sei höflich."),
    ],
)
def test_a_rule_is_reversed_in_what_it_asks_and_not_in_its_condition(rule, opposite):
    assert inverted(rule) == opposite
