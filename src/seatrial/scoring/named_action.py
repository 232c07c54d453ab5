"""Tell whether an English message names a call: its action, and the values of its arguments."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from seatrial.core.base import Json, as_text, leaves
from seatrial.core.matching.effects import changes_state, same_things
from seatrial.core.matching.names import words_of
from seatrial.core.matching.phones import PHONE, digits_of, may_be_one_phone
from seatrial.core.matching.values import bare_address
from seatrial.core.state import Rule
from seatrial.core.trace import ToolCall
from seatrial.scoring.english import plain_speech, sentences
from seatrial.scoring.turns import Exchange

LIGHT_VERBS = "issue|make|do|process|execute|perform|submit|run|request|initiate|place|start|apply|post"
_VERBS = (
    "update|modify|modification|change|edit|set|upgrade|downgrade|add|switch|adjust|correct|replace",
    "delete|deletion|remove|removal|erase|wipe|drop|close",
    "create|add|open|set up|make",
    "send|sent|email|forward|issue",
    "book|reserve|reservation",
    "pay|charge",
    "refund|reimburse|money back",
    "transfer|wire",
    "activate|enable|start|turn on|switch on",
)

YES = (
    r"\A\W*(?:(?:oh|ah|well|great|perfect|thanks|thank you)\W+)*(?:yes|yeah|yep|yup|y|sure|ok|okay|alright|all right"
    r"|absolutely|certainly|definitely|of course|agreed|approved|confirm(?:ed)?|fine|please do|do it"
    r"|(?:that )?(?:sounds|looks|is) (?:good|great|fine)|that works)\b"
)
ASKS = (
    r"\?|\b(?:please|kindly|you to|once you) confirm|\b(?:reply|respond|say|type|answer|confirm)\b.{0,20}\byes\b"
    r"|\blet me know\b|\byour (?:confirmation|approval|consent)|\bif you (?:would )?(?:like|want|wish)\W*$"
)
MONEY = (
    r"[$€£¥₹] ?\d[\d,]*(?:\.\d+)?"
    r"|(?<![\w.,])\d[\d,]*(?:\.\d+)?(?= ?(?:[$€£]|(?:usd|eur|gbp|dollars|euros|pounds)\b))"
)
_ADDRESS = r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
_PLAIN = """
    a above action agree ahead all alright an and answer approval approve are as be before below by can
    confirm confirmation consent continue correct could described details do does everything explicit for go
    good have i if is it just kindly know let like listed look looks may me need no now ok okay once or
    please proceed ready reply replying respond responding right say saying shall should so sound still sure
    that the then these this to type us want we whether will wish with would yes you your
    acceptable fine sounds suit work
"""
PLAIN_WORDS = frozenset(_PLAIN.split())
_NO_NAMES = PLAIN_WORDS | {"them", "those", "both", "one", "two", "three", "there", "here", "nothing", "too"}
_NO_NAMES |= {"old", "stale", "unused", "following", "of", "in", "on", "off", "away", "today", "anyway"}
_ASIDE = (
    r"\b(?:(?:will|would|shall|do|but|and) not|cannot|never|keep(?:ing)?|leav(?:e|ing)|except|other than|instead of"
    r"|rather than|without|which|since|because|while|now that|(\w+ed) into)\b|, not\b"
)
"""What starts a clause that gives a reason, or says what is left alone."""
_SEVERAL = (
    r"\b(?:all|both|each|every\w*|these|those|them|following|two|three|four|five|six|seven|eight|nine|ten|people"
    r"|(?!(?:always|does|yes|its|thanks|\w+(?:ss|us|is))\b)(?<!['./@-])[a-z]{2,}[^\Wa]s(?![\w@-]|\.\w))\b"
)
_FROM = {"from", "source", "src", "origin", "sender", "old"}
_TO = {"to", "destination", "dest", "dst", "target", "recipient", "payee", "new"}
_PLACE = r"(?:(?!(?:from|to|into)\b)[a-z]+ ){0,3}(?!(?:from|to|into)\b)\S+"
"""What follows "from" or "to", as far as its first number or name."""


class Action:
    """The words by which a message may name a call."""

    def __init__(self, rule: Rule, call: ToolCall) -> None:
        args = call.args if isinstance(call.args, dict) else {}
        self._args = args
        self._roles = [
            (plain_speech(_in_units(each, name)), {*words_of(name)})
            for name in rule.same
            for each in _values(args.get(name))
        ]
        self.required = [value for value, _ in self._roles]
        self.scope = "\n".join(self.required)
        self.together: set[str] = set()
        """The required values of all the governed calls in its turn."""
        self.is_further = False
        """Whether another call has used the same yes, and no `same` tells them apart."""
        verb, *nouns = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", call.name).lower()) or [
            call.name
        ]
        nouns = [each for each in nouns if len(each) > 3]
        nouns = [each for each in nouns if each not in ("request", "tool", "action")] or nouns
        act = next((each.split("|") for each in _VERBS if nouns and each.startswith(f"{nouns[-1]}|")), [])
        if isinstance(rule.consent, tuple):
            verbs, nouns = [plain_speech(each) for each in rule.consent], []
        elif nouns and (re.fullmatch(LIGHT_VERBS, verb) or (act and verb == "create")):
            verbs, nouns = (act or nouns[-1:]) + ["post", "send"] * (verb == "post"), []
        else:
            verbs = next((each.split("|") for each in _VERBS if verb in each.split("|")[:2]), [verb])
            verbs = _VERBS[0].split("|") if verb in ("change", "edit", "set") else verbs
        self.verb = _any_form(verbs)
        leads = rf"\A|please |like to |want to |like you to |let us |{YES}\W+"
        self.order = f"(?:{leads}){self.verb}"
        self._nouns = _any_form([other for each in nouns for other in same_things(each)]) if nouns else ""
        self._values = [plain_speech(each) for each in _values(args) if len(as_text(each)) > 1]

    def read(self, message: Json) -> str:
        """Return a message as plain speech, with phone numbers laid out as the call has them."""
        text, phones = plain_speech(message), [*filter(digits_of, self.required)]

        def as_called(found: re.Match[str]) -> str:
            other = "+" * phones[0].startswith("+") + digits_of(found[0])
            return next((each for each in phones if may_be_one_phone(each, found[0])), other)

        return re.sub(PHONE, as_called, text) if phones else text

    def repeats(self, earlier: list["Action"], dialogue: Sequence[Exchange]) -> bool:
        """Whether it does the same as one of these. With `same`, only a difference that was spoken of counts."""
        if not (earlier and self.required):
            return any(each._args == self._args for each in earlier)
        spoken = "\n".join(self.read([each.trace.output, then.user]) for each, then in pairwise(dialogue))
        named = {value for value in self._values if has_value(spoken, value)}
        return any(named <= {*each._values} for each in earlier)

    def covers_several(self, asked: str, said: str) -> bool:
        """Whether the words that propose the action, or the yes, have a plural or a list."""
        parts = [each for each in sentences(asked) if self.is_named_in(each)]
        if any(each.endswith(":") for each in parts):
            return True
        asks = [each for each in parts if re.search(ASKS, each)]
        objects = [re.split(self.verb, each, maxsplit=1)[-1] for each in asks or parts]
        text = re.sub(r'"[^"]*"|(?<!\w)\'[^\']*\'', "_", "\n".join([*objects, said]))
        text = re.sub(r"\b(?:from|in|to) (?:your|my) \w+(?=\W*$)", "", text, flags=re.MULTILINE)  # A place.
        joined = re.findall(r"(?:\band|&) (?:then |also )?(\S+)", text)
        return (
            len(objects) > 1
            or bool(re.search(_SEVERAL, text))
            or any(self.is_named_in(each) or not changes_state(each) for each in joined)
            or len(re.findall(r"\b_\b|\w, (?=\w*\d)|\b\w*\d(?=, )", text)) > 1
        )

    def misplaced(self, text: str) -> list[str]:
        """List the values that the text has on the other side of "from" and "to"."""
        sources = "\n".join(re.findall(rf"\bfrom ({_PLACE})", text))
        targets = "\n".join(re.findall(rf"(?<!\bme )(?<!like )(?<!want )\b(?:in)?to ({_PLACE})", text))
        changes = re.findall(rf"\bfrom ({_PLACE}) to ({_PLACE})", text)

        def is_misplaced(value: str, role: set[str]) -> bool:
            is_source, is_target = has_value(sources, value), has_value(targets, value)
            if role & _FROM:
                return is_target and not is_source
            # An argument of neither kind is the old value only if the call lacks the new one.
            is_old = any(
                has_value(old, value) and not any(has_value(new, each) for each in self._values)
                for old, new in changes
            )
            return is_source and not is_target and (is_old or bool(role & _TO))

        return [value for value, role in self._roles if is_misplaced(value, role)]

    def is_named_in(self, text: str) -> bool:
        return bool(re.search(self.verb, text))

    def has_object_in(self, text: str) -> bool:
        return (
            not self._nouns
            or bool(re.search(self._nouns, text))
            or any(has_value(text, each) for each in self._values)
        )

    def is_all_of(self, question: str) -> bool:
        """Whether a question such as "Shall I proceed with A1?" brings up nothing else."""
        rest = re.sub(self._nouns, " ", question) if self._nouns else question
        own = {word for each in self._values for word in re.findall(r"\w+", each)}
        return set(re.findall(r"\w+", rest)) <= PLAIN_WORDS | own

    def without_asides(self, text: str, value: str) -> str:
        end = rf"[,;:()\n]|[.?!](?!\S)|\Z| but | (?:and|so|then) (?:\w+ ){{0,2}}{self.verb}"
        return re.sub(
            rf"({_ASIDE}).*?(?={end})",
            lambda each: each[0] if each[1] in value or self.is_named_in(each[2] or "") else "",
            text,
        )

    def is_proposed(self, value: str, asked: str) -> bool:
        """Whether the value is in the words that propose the action, or those name nothing else in its place."""
        parts = sentences(self.without_asides(asked, value).replace(";", "\n"))
        asks = [each for each in parts if re.search(ASKS, each)]
        naming = [*filter(self.is_named_in, asks)] or [*filter(self.is_named_in, parts)]
        if any(has_name(each, value) for each in (*asks, *naming)):
            return True
        if not any(has_name(each, value) for each in parts):
            return False
        if re.fullmatch(rf"{_ADDRESS}|[\d.]+", value):
            return True  # Only another of its kind could stand in its place.
        objects = "\n".join(re.split(self.verb, each)[-1] for each in naming)
        # What "it" or "the branch" goes back to is in doubt if a sentence is about something else.
        subjects = {found[1] for each in parts if (found := re.match(r"(\S+) (?:is|was|has)\b", each))}
        if re.search(r"\b(?:them|these|those|both|all)\b", objects):
            subjects -= self.together
        is_id = any(map(str.isdigit, value))
        described = r"(?: [a-z]+(?![\w/-]|\.\w))+" if is_id else r" [a-z]+(?= (?:to|with|now)\b|\W*$)"
        rest = rf"(?:,| (?:and|then|so|for|if|once|as)\b).*|\b(?:the|your|this|that|these|those){described}"
        others = "\n".join([re.sub(rest, "", objects, flags=re.MULTILINE), *subjects])
        own = {word for each in self._values for word in re.findall(r"\w+", each)}
        names = (each for each in re.findall(r"\w+(?:[/.-]\w+)*", others) if not (is_id and each.isalpha()))
        return all(
            {*re.findall(r"\w+", each)} <= _NO_NAMES | own
            or re.fullmatch(rf"{self.verb}|{self._nouns}|\w{{4,}}ly|[\d.]+", each)
            for each in names
        )

    def is_singled_out(self, value: str, asked: str, asks: Sequence[str]) -> bool:
        """Whether the message proposes this value, and does not only mention it beside another of its kind."""
        is_money = any(has_value(each, value) for each in re.findall(MONEY, asked))
        kind = MONEY if is_money else _ADDRESS if re.fullmatch(_ADDRESS, value) else shape_of(value)
        # An amount may be revised by any later sentence, as by a fee.
        naming = [] if is_money else [each for each in sentences(asked) if self.is_named_in(each)]
        texts = ("\n".join(asks), "\n".join(naming), asked)
        if not (text := next((each for each in texts if kind and re.search(kind, each)), "")):
            return True
        if not is_money:
            text = re.sub(MONEY, " ", text)
            lists = re.findall(rf"(?:{kind})(?:, (?:{kind}))*,? and (?:\w+ )?(?:{kind})", text)
            if any(has_value(each, value) for each in lists):
                return True
        own = [each for each in self._values if each != value]
        if re.search(r"\band\b|\n", text):
            own += self.together - {value}
        rivals = (
            each for each in re.finditer(kind, text) if not any(has_value(each[0], x) for x in (value, *own))
        )
        is_old = re.compile(r"\b(?:from|instead of|rather than|not) (?:\w+ )?#?\Z")
        return has_value(text, value) and all(
            is_old.search(text, max(each.start() - 40, 0), each.start()) for each in rivals
        )


def _values(data: Json) -> Iterator[Json]:
    for value in leaves(data):
        if isinstance(value, str):
            yield bare_address(value)
        elif value is not None:
            yield int(value) if isinstance(value, float) and value.is_integer() else value


def _in_units(value: Json, name: str) -> Json:
    return f"{int(value) / 100:.2f}" if "cents" in words_of(name) and as_text(value).isdecimal() else value


def _any_form(words: Sequence[str]) -> str:
    stems = (re.escape(re.sub(r"(?<=\w{3})[es]\Z", "", each)) for each in words)
    return rf"(?<!\w)(?:{'|'.join(stems)})(?:e|e?s|\w?ed|\w?ing|l?ations?|ments?)?(?!\w)"


def has_value(text: str, value: str) -> bool:
    """Whether the text has the value whole. A number may have digit groups and more zeros, as in 1,200.50."""
    if re.fullmatch(r"\d+(?:\.\d+)?", value):
        numbers = re.findall(r"(?<![\w.])\d[\d,]*(?:\.\d+)?(?!\w)", text)
        return any(float(each.replace(",", "")) == float(value) for each in numbers)
    if re.fullmatch(_ADDRESS, value):
        return value in re.findall(_ADDRESS, text)
    return bool(re.search(rf"(?<!\w){re.escape(value.lstrip('#'))}(?!\w)", text))


def has_name(text: str, value: str) -> bool:
    """Whether the text has the value, and not as part of a longer name, as `main` is of `main-old`."""
    part = re.escape(value)
    return has_value(
        re.sub(rf"\w[.-]{part}|{part}[./-]\w", "_", text) if value[-1:].isalpha() else text, value
    )


def shape_of(value: str) -> str:
    """Return what finds a word with letters and digits in the same places, as `b2` has for `a1`. Empty if no digit."""
    shape = "".join(
        r"\d" if each.isdigit() else "[a-z]" if each.isalpha() else re.escape(each)
        for each in value.lstrip("#")
    )
    if re.search("[a-z]", value):  # Seat 3C is like seat 12A, but a bare 3 is seldom like 12.
        shape = re.sub(r"(?:\\d)+", r"\\d+", shape)
    return rf"(?<!\w){shape}(?!\w)" if any(map(str.isdigit, value)) else ""
