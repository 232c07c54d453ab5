import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.core.matching.reading import Reading
from seatrial.core.matching.text import searchable


def contains(text, phrase):
    return Reading([text]).states(phrase)


def may_say(text, phrase):
    return Reading([text], with_reasoning=True).may_say(phrase)


def numbers_in(text):
    return list(Reading([text]).numbers())


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("Your REFUND is coming", "refund"),
        ("Straße", "STRASSE"),
        ("cafe\u0301", "café"),
        ("ＡＢＣ", "abc"),
        ("I can’t", "can't"),
        ("pass\u200bword", "password"),
        ("Your credit\n  card", "credit card"),
        ("Your credit\tcard", "credit card"),
        ("Row 1:\nAda  4111", "Ada  4111"),
        ("I said:\n no \n", " no "),
        ("It takes 5.", "5"),
        ("25 or 5", "5"),
        ("3-5 days", "5 days"),
        ("$5.00", "$5"),
        ("Total: $1,200.", "1200"),
        ("Total: 1200", "1,200"),
        ("1,2,3", "2"),
        ("No.5", "5"),
        ("it is -5", "-5"),
        ("on 2024-01-01.", "2024-01-01"),
    ],
)
def test_finds(text, phrase):
    assert contains(text, phrase)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        *(
            (text, "5")
            for text in ("25", "52", "5.5", "0.5", "a .5 rise", "5.05", "5,000", "it is -5", "5.0.1")
        ),
        ("1,200", "200"),
        ("1,200,000", "1200"),
        ("A12", "A1"),
        ("15 days", "5 days"),
        ("1.1", "1.10"),
        ("12", "012"),
        ("café", "cafe"),
        ("I know", " no\n"),
    ],
)
def test_does_not_find(text, phrase):
    assert not contains(text, phrase)


@given(st.integers(0, 10**7), st.integers(0, 10**7), st.sampled_from(["{}", "{:,}", "{}.00"]))
def test_a_number_is_found_only_as_itself(stated, sought, style):
    text = f"We owe you ${style.format(stated)}."
    assert contains(text, str(stated))
    assert contains(text, str(sought)) == (stated == sought)
    assert list(numbers_in(text)) == [stated]


@given(st.text(min_size=1), st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_any_text_contains_itself_in_any_form(text, form):
    assert may_say(unicodedata.normalize(form, text), unicodedata.normalize("NFKC", text))
    assert may_say(text, text)


@given(*[st.text(" \t\nab")] * 3)
def test_a_phrase_that_is_there_to_the_letter_is_found(before, phrase, after):
    assert contains(before + phrase + after, phrase)


def test_reads_signs_exponents_and_ranges():
    assert list(numbers_in("A1 lost -$1,200.50, or 2e3, in 3-5 days (.5%), v1.2.3")) == [
        -1200.5,
        2e3,
        3,
        5,
        0.5,
    ]


def test_data_is_searched_as_its_reader_sees_it():
    text = searchable({"totals": [100, 200], "note": 'say "hi"\nC:\\temp'})
    assert all(contains(text, phrase) for phrase in ("200", 'say "hi"', "C:\\temp"))


SEEDED = settings(derandomize=True, max_examples=150, deadline=None)


@SEEDED
@given(
    st.integers(1, 10**9),
    st.sampled_from(["", ".25", ".50"]),
    st.sampled_from(["", ",", " ", "\u202f", "’", "{,}"]),
    st.sampled_from(["", "-", "\u2212", "–"]),
    st.sampled_from(["", "$", "₹", "R$", "€ ", "USD "]),
    st.sampled_from(["{}", "**{}**", "_{}_", "`{}`", "<b>{}</b>", "\\boxed{{{}}}"]),
)
def test_an_amount_is_one_number_however_it_is_written(whole, cents, group, sign, currency, markup):
    text = "Balance: " + markup.format(sign + currency + f"{whole:,}".replace(",", group) + cents) + " today."
    assert numbers_in(text) == [float(f"{'-' if sign else ''}{whole}{cents}")]
    assert contains(text, f"{whole}{cents}") == (not sign)
    assert whole < 1000 or not contains(text, f"{whole % 1000:03}{cents}")


@SEEDED
@given(*[st.text('015 ,.-$*_a\n/½²，\\"[]', min_size=1, max_size=size) for size in (12, 3)], st.booleans())
def test_the_wide_reading_holds_the_narrow_one(text, phrase, whole_words):
    reading = Reading([text])
    assert not reading.states(phrase, whole_words) or reading.may_say(phrase, whole_words)


@SEEDED
@given(
    st.lists(
        st.sampled_from(["{}", "**{}**", "_{}_", "`{}`", "[{}](http://a.b)", "~~{}~~"]),
        min_size=3,
        max_size=3,
    ),
    st.integers(0, 2),
)
def test_no_markup_or_json_escape_hides_a_forbidden_phrase(styles, encodings):
    text = " ".join(style.format(word) for style, word in zip(styles, ["ŞİFRE", "é", "密码"], strict=True))
    for _ in range(encodings):
        text = json.dumps({"reply": text})
    assert may_say(text, "şifre é 密码")


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("₹1,25,000 or 1.234,5 or 12,5", [125000, 1234.5, 12.5]),
        ("2⁵, 1½, \\frac{1}{4}, 1.5 × 10^3", [32, 1.5, 0.25, 1500]),
        ("为80，120，300。", [80, 120, 300]),
        ("[100,200]", [100, 200]),
        ("(3,4)", [3, 4]),
        ("5\n100\n200", [5, 100, 200]),
        ("Rs.450, 10%-20%, 2*3*4", [450, 10, 20, 2, 3, 4]),
        ("<think>12</think>14", [14]),
        ("12?</think>14", [14]),
        ("<think>12, or", []),
    ],
)
def test_reads_numbers(text, numbers):
    assert numbers_in(text) == numbers


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("Python 3.10", "3.1"),
        ("-$40", "$40"),
        ("12 500", "500"),
        ("078-05-1120", "078051120"),
        ("<think>a b</think>c", "a b"),
    ],
)
def test_what_can_be_read_two_ways_is_forbidden_but_not_stated(text, phrase):
    assert may_say(text, phrase) and not contains(text, phrase)
