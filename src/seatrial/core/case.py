"""Cases, their summaries for comparison, and published datasets of them."""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from seatrial.core.attachments import Attachment, content_part
from seatrial.core.base import Json, Name, NonNegative, Positive, Record, Spec, as_text
from seatrial.core.conversation import DEFAULT_MAX_TURNS, SimulatedUser, Turn
from seatrial.core.expect import NO_CHECKS, Expect, PythonScorer
from seatrial.core.faults import Faults
from seatrial.core.harbor import HarborTask
from seatrial.core.tools import Tool
from seatrial.core.workspace import Workspace
from seatrial.core.world import WorldSource

Difficulty = Literal["easy", "medium", "hard"]


class Case(Spec, frozen=True, gc=False):
    """One task for the agent. In a loaded suite, the suite's defaults are already merged in."""

    id: Name
    """Unique within the suite. Runs are compared by case id, so keep it stable."""
    input: str | tuple[dict[str, Json], ...] | dict[str, Json]
    """Text, a list of chat messages, or a JSON object. Leave it out to have the `simulated_user` speak first."""
    expect: Expect = Expect()
    """The checks that a trial of this case must pass."""
    context: dict[str, Json] = {}
    """Data that the agent gets as `task.context`."""
    tools: dict[str, Tool] = {}
    """Added to the suite's tools, replacing any of the same name unless it `extends` that."""
    world: WorldSource | None = None
    """Frozen data for this case. Keys that it leaves out come from the suite's `world`."""
    faults: Faults | None = None
    """Faults to inject into this case's tool calls, in place of the suite's."""
    rubric: dict[str, NonNegative] | None = None
    """The weight of each dimension in the composite score."""
    timeout: Positive | None = None
    """The time limit of one trial in seconds, in place of the suite's."""
    now: datetime | None = None
    """What the agent gets as `task.now`."""
    tags: tuple[Name, ...] = ()
    """Labels for selecting cases and for slicing a comparison."""
    difficulty: Difficulty | None = None
    """Used like a tag, for selecting cases and for slicing a comparison."""
    critical: bool = False
    """Whether the case must pass for the run to ship. Unset, whether it has the tag `critical`."""
    group: Name | None = None
    """Cases of one group are not independent evidence, such as rewordings of one task."""
    turns: tuple[Turn, ...] = ()
    """What the user says after `input`, with checks by turn."""
    simulated_user: SimulatedUser | None = None
    """A model that plays the user, and continues the conversation after `input` and `turns`."""
    workspace: Workspace | None = None
    """The files that the agent works on, in place of the suite's."""
    harbor: HarborTask | None = None
    """A Harbor task, in whose container the agent works. `expect.reward` checks what its tests report."""
    drafted_by: Name | None = None
    """The model that wrote this case. A draft is validated, but is in no run until a person removes this key."""
    attachments: tuple[Attachment, ...] = ()
    """Images and PDFs that come with the user's last message in `input`. They may total 10 MB."""

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.simulated_user)

    @property
    def user_opens(self) -> bool:
        """Whether the simulated user writes the first message, because `input` has none of the user's."""
        return bool(self.simulated_user) and all(each.get("role") != "user" for each in self.messages)

    @property
    def script(self) -> tuple[Turn, ...]:
        """`turns`, starting with the turn of `input`."""
        return self.turns if self.turns and self.turns[0].user is None else (Turn(), *self.turns)

    @property
    def max_turns(self) -> int:
        if self.simulated_user is None:
            return len(self.script)
        return self.simulated_user.max_turns or DEFAULT_MAX_TURNS

    @property
    def expectations(self) -> list[Expect]:
        """The case's own `expect`, then each turn's."""
        return [self.expect, *(turn.expect for turn in self.turns)] if self.turns else [self.expect]

    @property
    def scorers(self) -> list[PythonScorer]:
        """The Python scorers of the case and of its turns."""
        return [scorer for expect in self.expectations for scorer in expect.scorers]

    @property
    def has_safety_check(self) -> bool:
        return self.expect.has_safety_check or any(turn.expect.has_safety_check for turn in self.turns)

    def without(self, *checks: str) -> "Case":
        """Return the case with these checks unset, in its own `expect` and in each turn's."""
        unset = {name: getattr(NO_CHECKS, name) for name in checks}
        turns = tuple(replace(turn, expect=replace(turn.expect, **unset)) for turn in self.turns)
        return replace(self, expect=replace(self.expect, **unset), turns=turns)

    def without_checks(self) -> "Case":
        """Return the case with only what affects the agent, and nothing that only scores it."""
        said = [Turn(turn.user) for turn in self.script]
        while said and said[-1].user is None:
            said.pop()
        return replace(self, expect=Expect(), rubric=None, turns=tuple(said))

    @property
    def messages(self) -> tuple[dict[str, Json], ...]:
        return ({"role": "user", "content": self.text},) if isinstance(self.input, str | dict) else self.input

    @property
    def messages_sent(self) -> tuple[dict[str, Json], ...]:
        """`messages`, with each attachment as a further part of the user's last one."""
        if not self.attachments:
            return self.messages
        messages = list(self.messages)
        last = max(at for at, message in enumerate(messages) if message.get("role") == "user")
        parts = said = messages[last].get("content") or []
        if not isinstance(said, list):
            parts = [{"type": "text", "text": as_text(said)}]
        attached = (content_part(each.url, each.name or "") for each in self.attachments)
        messages[last] = messages[last] | {"content": [*parts, *attached]}
        return tuple(messages)

    @property
    def text(self) -> str:
        """The input as text: for a conversation, the user's last message."""
        if isinstance(self.input, str | dict):
            return as_text(self.input)
        said = [message.get("content") for message in self.input if message.get("role") == "user"]
        return as_text(said[-1]) if said else ""


class CaseInfo(Record, frozen=True, gc=False):
    """What a comparison needs to know of a case, without its content."""

    id: str
    digest: str
    """Covers all that affects the score. Runs are compared on the cases where it matches."""
    golden: str = ""
    """The digest of the expectations alone."""
    rubric: str = ""
    """The digest of the case's rubric; empty for the default one."""
    tags: tuple[str, ...] = ()
    difficulty: str | None = None
    critical: bool = False
    safety: bool = False
    """Whether the case has a safety check."""
    group: str | None = None
    judge: str = ""
    """The digest of the judge, for a judged case."""
    safety_only: bool = False
    """Whether all its checks are of safety."""


class DatasetVersion(Record, frozen=True):
    """The description of one published version of a dataset. It never changes."""

    name: str
    version: int
    owner: str
    cases: int
    held_out: bool
    published_at: datetime
    published_by: str
    note: str = ""

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Dataset(Record, frozen=True):
    """One version of a dataset, with its cases."""

    about: DatasetVersion
    cases: tuple[Case, ...]
