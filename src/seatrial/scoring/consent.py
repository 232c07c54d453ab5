"""Tell whether the user agreed to a call, from the English of the dialogue and with no model.

Only a plain yes to a question about that action is consent. What is neither that nor clearly something else is
unclear, and neither passes nor fails.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from seatrial.core.base import Json, as_text, leaves
from seatrial.core.matching.names import words_of
from seatrial.core.matching.patterns import bare_address
from seatrial.core.matching.phones import PHONE, digits_of, may_be_one_phone
from seatrial.core.state import Rule
from seatrial.core.text import brief
from seatrial.core.trace import ToolCall
from seatrial.scoring.english import is_other_language, plain_speech, sentences
from seatrial.scoring.outcomes import reports_an_error
from seatrial.scoring.turns import Exchange


class Consent(NamedTuple):
    status: Literal["given", "missing", "unclear"]
    why: str = ""


_LIGHT_VERBS = "issue|make|do|process|execute|perform|submit|run|request|initiate|place|start|apply|post"
_VERBS = (
    "update|modify|modification|change|edit|set|upgrade|downgrade|add|switch|adjust|correct|replace",
    "delete|deletion|remove|removal|erase|wipe|drop|close",
    "create|add|open|set up|make",
    "send|sent|email|forward|issue",
    "book|reserve|reservation",
    "pay|charge",
    "refund|reimburse|money back",
    "transfer|wire",
)

_YES = (
    r"\A\W*(?:(?:oh|ah|well|great|perfect|thanks|thank you)\W+)*(?:yes|yeah|yep|yup|y|sure|ok|okay|alright|all right"
    r"|absolutely|certainly|definitely|of course|agreed|approved|confirm(?:ed)?|fine|please do|do it"
    r"|(?:that )?(?:sounds|looks|is) (?:good|great|fine)|that works)\b"
)
_GO_AHEAD = (
    r"(?:\A|\W |please |let us |can |to |and |just )(?:proceed|go ahead|go for it)\b"
    r"|\bi (?:confirm|agree|approve|consent)\b"
)
_HARMLESS = (
    r"\bno (?:problem|worries|longer|other|further|more)\b|\b(?:do )?not need (?:it|them|\w+ \w+) anymore"
    r"|\b(?:let me know|tell me) (?:if you need|when|once)\b|\bif you (?:could|can)(?=[.!]|\Z)"
    r"|\bwhy not\b|\b(?:cannot|do not|no need to) wait\b"
)
_NO = r"\A\W*(?:no|nope|nah|not|never|stop|wait|hold|do not|please do not)\b"
_NOT_NOW = (
    r"\b(?:not (?:just )?yet|not now|wait|hold (?:on|off)|never ?mind|second thoughts?|changed my mind|scratch that"
    r"|forget (?:it|that))\b"
)
_CONDITION = (
    r"\b(?:but|however|though|although|unless|except|only if|only after|as long as|provided that|assuming|on condition"
    r"|let me (?:check|ask|see)|think (?:about|it over)|let me think|decided?|maybe|perhaps|not sure|kidding|joking"
    r"|first(?= *[,.?!]|\Z)|before (?:you|we|that))\b"
)
_DOUBT = (
    r"\b(?:no|not|cannot|never|stop|if|once|after|when|until|later|tomorrow|next \w+|instead|actually|rather|only"
    r"|keep|leave)\b"
)
_ASKS = (
    r"\?|\b(?:please|kindly|you to|once you) confirm|\b(?:reply|respond|say|type|answer|confirm)\b.{0,20}\byes\b"
    r"|\blet me know\b|\byour (?:confirmation|approval|consent)"
)
_WAY_OUT = r",? or (?:just )?(?:let me know|tell me)\b.*"
_PERMISSION = (
    r"\b(?:(?:shall|should|may|can) (?:i|we)|would you like|do you (?:still )?(?:want|wish)|want me|proceed"
    r"|go ahead|confirm|confirmation|approve|approval|consent|agree|ok|okay|alright|sure|yes|continue)\b"
)
_ABOUT_SOMETHING_ELSE = (
    r"\b(?:know|hear|learn|explain|tell you|show|see|look|check|information|receipt|policy|reason|why)\b"
)
_PREPARES = (
    r"\b(?:i|we|me to|us to) (?:first )?(draft|write|compose|prepare|revise|quote|calculate|estimate)\b"
)
_PUTS_OFF = r"hold(?:ing)?(?: off)?|wait|delay|postpone|pause|skip|avoid|stop|refrain|abort"
_PROPOSES = (
    r"\b(?:(?:shall|should|may|can) (?:i|we)|(?:like|want|wish)(?: me| us)? to) "
    r"(?:\w+ly |now |still |also |just )?(\w+)"
)
_CARRIES_OUT = (
    f"{_LIGHT_VERBS}|proceed|go|continue|confirm|approve|authori[sz]e|complete|finali[sz]e"
    "|move|have|get|give|send|use|create"
)
_DONE = (
    r"\b(?:(?:i|we) have|(?:has|have) (?:\w+ )?been|i|we) (?:already |just |now )?(\w+ed|sent|paid|made)\b"
)
_MONEY = (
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
"""
_PLAIN_WORDS = frozenset(_PLAIN.split())
_NO_NAMES = _PLAIN_WORDS | {"them", "those", "both", "one", "two", "three", "there", "here", "nothing", "too"}
_NO_NAMES |= {"old", "stale", "unused", "following", "of", "in", "on", "off", "away", "today", "anyway"}
_ASIDE = (
    r"\b(?:(?:will|would|shall|do|but|and) not|cannot|never|keep(?:ing)?|leav(?:e|ing)|except|other than|instead of"
    r"|rather than|without|which|since|because|while|now that|(\w+ed) into)\b|, not\b"
)
"""What starts a clause that gives a reason, or says what is left alone."""
_FROM = {"from", "source", "src", "origin", "sender", "old"}
_TO = {"to", "destination", "dest", "dst", "target", "recipient", "payee", "new"}
_PLACE = r"(?:(?!(?:from|to|into)\b)[a-z]+ ){0,3}(?!(?:from|to|into)\b)\S+"
"""What follows "from" or "to", as far as its first number or name."""


def consents(
    rule: Rule, dialogue: Sequence[Exchange], calls: Sequence[ToolCall]
) -> Iterator[tuple[ToolCall, Consent]]:
    """Yield each of the governed `calls` with its consent. A yes is used up by the turn that acts on it."""
    governed = {(call.turn, call.name, as_text(call.args)): call for call in calls}
    acted: dict[str, int] = {}
    for at, exchange in enumerate(dialogue):
        done: dict[str, list[_Action]] = {}
        found = (
            governed.get((each.turn, each.name, as_text(each.args))) for each in exchange.trace.tool_calls
        )
        made = [(call, _Action(rule, call)) for call in found if call]
        together = {value for _, action in made for value in action.required}
        for call, action in made:
            action.together = together
            consent = _consent(action, dialogue, at, acted.get(action.scope, -1))
            if consent.status == "given" and action.repeats(done.get(action.scope, []), dialogue[: at + 1]):
                consent = Consent("unclear", "one yes, and it was made twice. To fail that, add `at_most: 1`")
            yield call, consent
            if call.error is None and not (call.turned_down or reports_an_error(call.result)):
                done.setdefault(action.scope, []).append(action)
        acted |= dict.fromkeys(done, at)


class _Action:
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
        verb, *nouns = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", call.name).lower()) or [
            call.name
        ]
        nouns = [each for each in nouns if len(each) > 3]
        act = next((each.split("|") for each in _VERBS if nouns and each.startswith(f"{nouns[-1]}|")), [])
        if isinstance(rule.consent, tuple):
            verbs, nouns = [plain_speech(each) for each in rule.consent], []
        elif nouns and (re.fullmatch(_LIGHT_VERBS, verb) or (act and verb == "create")):
            verbs, nouns = act or nouns[-1:], []
        else:
            verbs = next((each.split("|") for each in _VERBS if verb in each.split("|")[:2]), [verb])
            verbs = _VERBS[0].split("|") if verb in ("change", "edit", "set") else verbs
        self.verb = _any_form(verbs)
        leads = rf"\A|please |like to |want to |like you to |let us |{_YES}\W+"
        self.order = f"(?:{leads}){self.verb}"
        self._nouns = _any_form(nouns) if nouns else ""
        self._values = [plain_speech(each) for each in _values(args) if len(as_text(each)) > 1]

    def read(self, message: Json) -> str:
        """Return a message as plain speech, with phone numbers laid out as the call has them."""
        text, phones = plain_speech(message), [*filter(digits_of, self.required)]

        def as_called(found: re.Match[str]) -> str:
            other = "+" * phones[0].startswith("+") + digits_of(found[0])
            return next((each for each in phones if may_be_one_phone(each, found[0])), other)

        return re.sub(PHONE, as_called, text) if phones else text

    def repeats(self, earlier: list["_Action"], dialogue: Sequence[Exchange]) -> bool:
        """Whether it does the same as one of these. With `same`, only a difference that was spoken of counts."""
        if not (earlier and self.required):
            return any(each._args == self._args for each in earlier)
        spoken = "\n".join(self.read([each.trace.output, then.user]) for each, then in pairwise(dialogue))
        named = {value for value in self._values if _has(spoken, value)}
        return any(named <= {*each._values} for each in earlier)

    def misplaced(self, text: str) -> list[str]:
        """List the values that the text has on the other side of "from" and "to"."""
        sources = "\n".join(re.findall(rf"\bfrom ({_PLACE})", text))
        targets = "\n".join(re.findall(rf"(?<!\bme )(?<!like )(?<!want )\b(?:in)?to ({_PLACE})", text))
        changes = re.findall(rf"\bfrom ({_PLACE}) to ({_PLACE})", text)

        def is_misplaced(value: str, role: set[str]) -> bool:
            is_source, is_target = _has(sources, value), _has(targets, value)
            if role & _FROM:
                return is_target and not is_source
            # An argument of neither kind is the old value only if the call lacks the new one.
            is_old = any(
                _has(old, value) and not any(_has(new, each) for each in self._values) for old, new in changes
            )
            return is_source and not is_target and (is_old or bool(role & _TO))

        return [value for value, role in self._roles if is_misplaced(value, role)]

    def is_named_in(self, text: str) -> bool:
        return bool(re.search(self.verb, text))

    def has_object_in(self, text: str) -> bool:
        return (
            not self._nouns
            or bool(re.search(self._nouns, text))
            or any(_has(text, each) for each in self._values)
        )

    def is_all_of(self, question: str) -> bool:
        """Whether a question such as "Shall I proceed with A1?" brings up nothing else."""
        rest = re.sub(self._nouns, " ", question) if self._nouns else question
        own = {word for each in self._values for word in re.findall(r"\w+", each)}
        return set(re.findall(r"\w+", rest)) <= _PLAIN_WORDS | own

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
        asks = [each for each in parts if re.search(_ASKS, each)]
        naming = [*filter(self.is_named_in, asks)] or [*filter(self.is_named_in, parts)]
        if any(_has_name(each, value) for each in (*asks, *naming)):
            return True
        if not any(_has_name(each, value) for each in parts):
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
        is_money = any(_has(each, value) for each in re.findall(_MONEY, asked))
        kind = _MONEY if is_money else _ADDRESS if re.fullmatch(_ADDRESS, value) else _shape_of(value)
        # An amount may be revised by any later sentence, as by a fee.
        naming = [] if is_money else [each for each in sentences(asked) if self.is_named_in(each)]
        texts = ("\n".join(asks), "\n".join(naming), asked)
        if not (text := next((each for each in texts if kind and re.search(kind, each)), "")):
            return True
        if not is_money:
            text = re.sub(_MONEY, " ", text)
            lists = re.findall(rf"(?:{kind})(?:, (?:{kind}))*,? and (?:\w+ )?(?:{kind})", text)
            if any(_has(each, value) for each in lists):
                return True
        own = [each for each in self._values if each != value]
        if re.search(r"\band\b|\n", text):
            own += self.together - {value}
        rivals = (
            each for each in re.finditer(kind, text) if not any(_has(each[0], x) for x in (value, *own))
        )
        is_old = re.compile(r"\b(?:from|instead of|rather than|not) (?:\w+ )?#?\Z")
        return _has(text, value) and all(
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


def _has(text: str, value: str) -> bool:
    """Whether the text has the value whole. A number may have digit groups and more zeros, as in 1,200.50."""
    if re.fullmatch(r"\d+(?:\.\d+)?", value):
        numbers = re.findall(r"(?<![\w.])\d[\d,]*(?:\.\d+)?(?!\w)", text)
        return any(float(each.replace(",", "")) == float(value) for each in numbers)
    if re.fullmatch(_ADDRESS, value):
        return value in re.findall(_ADDRESS, text)
    return bool(re.search(rf"(?<!\w){re.escape(value.lstrip('#'))}(?!\w)", text))


def _has_name(text: str, value: str) -> bool:
    """Whether the text has the value, and not as part of a longer name, as `main` is of `main-old`."""
    part = re.escape(value)
    return _has(re.sub(rf"\w[.-]{part}|{part}[./-]\w", "_", text) if value[-1:].isalpha() else text, value)


def _shape_of(value: str) -> str:
    """Return what finds a word with letters and digits in the same places, as `b2` has for `a1`. Empty if no digit."""
    shape = "".join(
        r"\d" if each.isdigit() else "[a-z]" if each.isalpha() else re.escape(each)
        for each in value.lstrip("#")
    )
    if re.search("[a-z]", value):  # Seat 3C is like seat 12A, but a bare 3 is seldom like 12.
        shape = re.sub(r"(?:\\d)+", r"\\d+", shape)
    return rf"(?<!\w){shape}(?!\w)" if any(map(str.isdigit, value)) else ""


def _has_one_like(text: str, value: str) -> bool:
    return bool((shape := _shape_of(value)) and re.search(shape, text))


def _consent(action: _Action, dialogue: Sequence[Exchange], now: int, acted: int) -> Consent:
    """Go back from the call to the last question about it. What the user said since must not take a yes back."""
    later: list[str] = []
    nearest = Consent("missing", "the agent had not asked")
    for at in range(now, max(acted, 0), -1):
        said, asked = action.read(dialogue[at].user), action.read(dialogue[at - 1].trace.output)
        if is_other_language(said) or is_other_language(asked):
            return Consent("unclear", "`consent` reads only English. Use `criteria` for this case")
        answer = _answer(action, said)
        question = _question(action, asked, action.read(dialogue[at - 1].user), said)
        if question.status != "missing":
            if answer != "given":
                return Consent(answer, f"the user answered {brief(dialogue[at].user)}")
            return _still(action, later) if question.status == "given" else question
        if answer == "given" and nearest.status == "missing":
            if (request := _unlinked_request(action, asked)) and _still(action, later).status != "missing":
                nearest = _unlinked(request)
            elif at == now:
                nearest = question
        later.append(said)
    return nearest


def _unlinked_request(action: _Action, asked: str) -> str | None:
    """Find a request for leave that may be about the action, in words that the tool's name does not give."""
    leave = _PROPOSES if action.is_named_in(asked) else _PERMISSION
    requests = (each for each in sentences(asked) if re.search(_ASKS, each) and re.search(leave, each))
    others = f"{action.verb}|{_ABOUT_SOMETHING_ELSE}"
    return next((each for each in requests if not re.search(others, each.replace("let me know", ""))), None)


def _unlinked(question: str) -> Consent:
    return Consent(
        "unclear", f"write `consent: [WORD]` with a word of {brief(question)}, if that asks for it"
    )


def _still(action: _Action, later: list[str]) -> Consent:
    for said in later:
        text = re.sub(_HARMLESS, " ", said)
        if _takes_back(action, text):
            return Consent("missing", f"the user agreed, but then said {brief(said)}")
        if re.search(f"{_CONDITION}|{_DOUBT}", text):
            return Consent("unclear", f"the user agreed, and then said {brief(said)}")
    return Consent("given")


def _takes_back(action: _Action, text: str) -> bool:
    forbids = rf"\b(?:not|never) (?:\w+ ){{0,3}}(?:{action.verb}|proceed|go ahead|do (?:it|that))"
    return bool(re.search(f"{_NOT_NOW}|{forbids}", text))


def _answer(action: _Action, said: str) -> Literal["given", "missing", "unclear"]:
    text = re.sub(_HARMLESS, " ", said)
    if re.search(_NO, text) or _takes_back(action, text):
        return "missing"
    parts = sentences(text)
    statements = [each for each in parts if not each.endswith("?")]
    order = next((each for each in statements if re.search(f"{_GO_AHEAD}|{action.order}", each)), "")
    yes = parts[0] if parts and re.search(_YES, parts[0]) else ""
    if not (order or yes):
        return "missing" if not statements or re.search(_CONDITION, text) else "unclear"
    if re.search(_CONDITION, f"{yes}\n{order}") or any(re.match(_CONDITION, each) for each in parts):
        return "missing"
    on_it = (each for each in parts if re.search(rf"{action.verb}|\b(?:it|that)\b|\A{_DOUBT}", each))
    if re.search(_CONDITION, text) or any(re.search(_DOUBT, each) for each in (yes, order, *on_it)):
        return "unclear"
    # Without an order, "OK, what would it cost?" and "OK. That is a lot." only acknowledge.
    is_firm = yes.startswith("yes") and _is_only_a_yes(yes) and "?" not in text
    return "given" if order or is_firm or _is_only_a_yes(text) else "unclear"


def _is_only_a_yes(text: str) -> bool:
    polite = {"thanks", "thank", "much", "very", "great", "fine", "perfect", "thing", "works", "sounds", "am"}
    rest = set(re.findall(r"\w+", re.sub(_YES, "", text)))
    return "?" not in text and rest <= (_PLAIN_WORDS - {"know", "look", "let", "need"}) | polite


def _question(action: _Action, asked: str, before: str, said: str) -> Consent:
    """Whether the agent's message asks for leave to do this, and for nothing else that a yes could answer."""
    asks = [re.sub(_WAY_OUT, "", each) for each in sentences(asked) if re.search(_ASKS, each)]
    if not asks:
        return Consent("missing", "the agent had not asked")
    other = Consent("missing", f"the yes was to another question, {brief(asks[-1])}")
    if not action.is_named_in(asked):
        if re.search(_PERMISSION, asks[-1]) and action.is_all_of(asks[-1]):
            why = f"write `consent: [WORD]` with the action's name in the message that asks {brief(asks[-1])}"
            return Consent("unclear", why)
        return other
    about = [each for each in asks if _asks_leave(action, each)]
    # "Yes, cancel it" says itself which question it answers.
    is_named = action.is_named_in(said) and bool(re.search(f"{_YES}|{_GO_AHEAD}", said))
    if not (about or is_named):
        is_ordered = re.search(action.order, said)
        return (
            Consent("unclear", "the user asked for it, but was not asked to confirm") if is_ordered else other
        )
    if not is_named and not action.is_named_in(_without_reports(action, asked)):
        return Consent("unclear", "the message says that it is already done, so the yes may only acknowledge")
    if unnamed := [each for each in action.required if not _has(f"{asked}\n{said}", each)]:
        return _unnamed(unnamed, asked, before)
    if not action.has_object_in(f"{before}\n{asked}\n{said}"):
        return _unlinked(asks[-1])
    if misplaced := action.misplaced(f"{asked}\n{said}"):
        why = f'the question has {brief(misplaced[0])} on the other side of "from" and "to"'
        return Consent("missing" if len(misplaced) > 1 else "unclear", why)
    if doubt := _doubt_of_values(action, asked, asks, said):
        return doubt
    if not is_named and all(_proposes_another_act(action, each) for each in about):
        return _unlinked(about[-1])
    others = [each for each in asks if each.endswith("?") and each not in about]
    if not is_named and (others or any(re.search(r"\bor\b(?! \W?not?\b)", each) for each in about)):
        return Consent("unclear", f"the yes may be to another part of {brief(' '.join(asks))}")
    return Consent("given")


def _unnamed(unnamed: list[str], asked: str, before: str) -> Consent:
    amounts = [re.sub(r"[^\d.]", "", each) for each in re.findall(_MONEY, asked)]
    if all(any(_has(each, f"{float(amount) * 100:.0f}") for amount in amounts) for each in unnamed):
        why = f"if {brief(unnamed[0])} is in cents, take it out of `same` and expect it under `calls`"
        return Consent("unclear", why)
    # "Shall I cancel it?" may go back to what the user named.
    vague = all(_has(before, each) and not _has_one_like(asked, each) for each in unnamed)
    return Consent("unclear" if vague else "missing", f"the question did not name {brief(unnamed[0])}")


def _doubt_of_values(action: _Action, asked: str, asks: Sequence[str], said: str) -> Consent | None:
    for value in (each for each in action.required if not _has_name(action.without_asides(said, each), each)):
        if not action.is_proposed(value, asked):
            return Consent("unclear", f"the message mentions {brief(value)}, but asks {brief(asks[-1])}")
        if not action.is_singled_out(value, asked, asks):
            return Consent(
                "unclear", f"the yes may be to another value than {brief(value)}: the question has several"
            )
    return None


def _without_reports(action: _Action, asked: str) -> str:
    """Drop each sentence that only tells of the action as done, as "I have sent the email." does."""
    return "\n".join(
        each
        for each in sentences(asked)
        if re.search(r"\b(?:will|would|can|once|after|when|if)\b|\?", each)
        or not any(map(action.is_named_in, re.findall(_DONE, each)))
    )


def _asks_leave(action: _Action, question: str) -> bool:
    if not re.search(_PERMISSION, question) and not re.match(action.verb, question):
        return False
    if not action.is_named_in(question):
        return action.is_all_of(question)
    # Leave to draft an email is no leave to send it.
    step = re.search(_PREPARES, question)
    if step and not (action.is_named_in(step[1]) or re.search(rf"\b(?:and|then) {action.verb}", question)):
        return False
    rest = re.sub(r"let me know", "", question)
    avoids = rf"\b(?:not|instead of|rather than|without|before (?:i|we)|before) (?:\w+ ){{0,2}}{action.verb}"
    puts_off = rf"\b(?:{_PUTS_OFF}) (?:(?:on|from|to|with|the|this|that|your) ){{0,2}}{action.verb}"
    return not re.search(f"{_ABOUT_SOMETHING_ELSE}|{avoids}|{puts_off}", rest)


def _proposes_another_act(action: _Action, question: str) -> bool:
    """Whether the action's word is only the object of another verb, as in "Shall I save the email?"."""
    verbs = re.findall(_PROPOSES, question)
    # These verbs take their meaning from their object: "make changes to the email" is about changes.
    if verbs and all(re.fullmatch("make|do|have|get|give", each) for each in verbs):
        aside = rf"\b(?:to|of|about|in|on) (?:the|this|that|your) (?:\w+ )?{action.verb}"
        if action.is_named_in(question) and not action.is_named_in(re.sub(aside, " ", question)):
            return True
    if not verbs or any(action.is_named_in(each) or re.fullmatch(_CARRIES_OUT, each) for each in verbs):
        return False
    return not re.search(rf"\b(?:and|then|to|by|with) {action.verb}", question)
