"""Convert a promptfoo config or test file. Each test becomes a case, for one prompt and one provider."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError
from seatrial.core.expect import CHECKS
from seatrial.files.documents import Document, read_document
from seatrial.files.json_text import parse_cell
from seatrial.files.scalars import plain, shown, to_number
from seatrial.files.tables import DOCUMENT_SUFFIXES, GRID_SUFFIXES, Row, read_rows
from seatrial.files.text import MAX_DEPTH, find_files, read_text
from seatrial.interop.suite_import.drafts import (
    CaseDraft,
    Conversion,
    Unconvertible,
    entries_under,
    errors_at,
    listed,
    mapping,
)
from seatrial.interop.suite_import.promptfoo_checks import (
    add_assertion,
    assertion_in_cell,
    is_template,
    render_template,
)

_MODEL = re.compile(r"(openai|anthropic):(?:(?:chat|messages|responses):)?([^:]+)")
_REQUEST_FIELDS = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed", "response_format")
_OF_THE_WHOLE_CONVERSATION = tuple(name for name, check in CHECKS.items() if not check.per_turn)
_MAX_COMBINATIONS = 10_000
COLUMNS = ("__expected", "__description", *(f"__expected{number}" for number in range(1, 10)))
_TEXT_SUFFIXES = (".txt", ".md", ".j2", ".json", ".yaml", ".yml")


class PromptfooTest(NamedTuple):
    """A promptfoo test, and where it is written."""

    keys: dict[str, Json]
    path: Path
    line: int | None


def convert_config(conversion: Conversion, document: Document, path: Path, prompt: int) -> None:
    config = plain(document.data)
    if config.get("scenarios"):
        raise ValueError(
            "`scenarios` are not converted, and their tests would be lost. Write them as `tests`."
        )
    used = ("description", "prompts", "providers", "tests", "defaultTest", "assertionTemplates", "$schema")
    conversion.leave_out(config, used)
    if config.get("description"):
        conversion.settings["description"] = as_text(config["description"])
    prompts = list(prompts_of(config, path.parent))
    if prompt > max(len(prompts), 1):
        raise ValueError(f"--prompt is {prompt}, and the file has {len(prompts)}.")
    if prompts[1:]:
        conversion.note(
            "left_out", f"Every prompt but number {prompt} of {len(prompts)}. --prompt takes another."
        )
    tests = _TestConverter(conversion, config, path.parent)
    tests.prompts = prompts[prompt - 1 : prompt]
    tests.add_agent(listed(config.get("providers")))
    tests.add(_listed_tests(conversion, config, document, path))


def convert_tests(conversion: Conversion, tests: Iterable[PromptfooTest], path: Path) -> None:
    _TestConverter(conversion, {}, path.parent).add(tests)


def _listed_tests(
    conversion: Conversion, config: dict[str, Json], document: Document, path: Path
) -> Iterator[PromptfooTest]:
    for entry, line in entries_under(document, config, "tests"):
        with errors_at(path, line):
            if not isinstance(entry, str):
                if "path" in (keys := mapping(resolve_ref(entry, config), "a test")):
                    raise ValueError("Tests that code generates are not converted. Save them as a file.")
                yield PromptfooTest(keys, path, line)
                continue
            for file in named_files(entry, path.parent):
                conversion.sources.append(file)
                yield from tests_in(file)


class _TestConverter:
    """Convert tests to cases, applying the config's defaults and its chosen prompt."""

    def __init__(self, conversion: Conversion, config: dict[str, Json], folder: Path) -> None:
        self.conversion, self.config, self.folder = conversion, config, folder
        self.prompts: list[Json] = []
        """The chosen prompt, or nothing if the file has none."""
        self.defaults = mapping(self._load(config.get("defaultTest")), "`defaultTest`")
        self.transformed = False
        self.said: dict[str, list[str]] = {}
        """The user's messages so far, by conversation."""
        grader = mapping(self.defaults.get("options"), "`options`").get("provider")
        conversion.judge = conversion.judge or _model_of(grader)

    def add_agent(self, providers: list[Json]) -> None:
        conversion, first = self.conversion, providers[0] if providers else None
        if providers[1:]:
            conversion.note("left_out", "Every provider but the first.")
        keys = first if isinstance(first, dict) else {}
        self.transformed = "transform" in keys
        if (model := _model_of(first)) is None:
            conversion.note("left_out", "The provider, which is not a model of OpenAI's or Anthropic's.")
            return
        given = mapping(keys.get("config"), "a provider's `config`")
        options = {name: given[name] for name in _REQUEST_FIELDS if name in given}
        conversion.settings["agent"] = {"model": model} | ({"options": options} if options else {})
        tools = [each.get("function", each) for each in listed(given.get("tools")) if isinstance(each, dict)]
        if tools and all(isinstance(each, dict) and "name" in each for each in tools):
            conversion.settings["tools"] = {as_text(each["name"]): _tool(each) for each in tools}
            conversion.note("changed", "The provider's tools are mocks. Give each a `returns`.")
        conversion.leave_out(given, (*options, *conversion.settings.keys() & {"tools"}))
        conversion.leave_out(keys, ("id", "config", "transform"))

    def add(self, tests: Iterable[PromptfooTest]) -> None:
        for keys, path, line in tests:
            with errors_at(path, line):
                merged = {
                    name: mapping(self._load(self.defaults.get(name)), f"`{name}`")
                    | mapping(self._load(keys.get(name)), f"`{name}`")
                    for name in ("vars", "options", "metadata")
                }
                own = mapping(self._load(keys.get("vars")), "`vars`")
                inherited = (
                    [] if merged["options"].get("disableDefaultAsserts") else self._assertions(self.defaults)
                )
                test = self.defaults | keys | merged | {"assert": inherited + self._assertions(keys)}
                for variables in _combinations(test):
                    case = self.conversion.new_case(keys.get("description"))
                    self._add_case(case, test, variables, list(own or variables))

    def _load(self, value: Json) -> Json:
        try:
            return load_file_value(resolve_ref(value, self.config), self.folder, self.conversion.sources)
        except Unconvertible as why:
            raise ValueError(f"{why} Write its content here.") from None

    def _assertions(self, test: dict[str, Json]) -> list[Json]:
        entries = listed(self._load(test.get("assert")))
        return [assertion for each in entries for assertion in listed(self._load(each))]

    def _add_case(
        self, case: CaseDraft, test: dict[str, Json], variables: dict[str, Json], own: list[str]
    ) -> None:
        conversion, options = self.conversion, test["options"]
        variables = self._resolve_variables(case, variables)
        case.keys["input"] = self._input(case, variables, own, options)
        if variables:
            case.keys["context"] = variables
        if tags := list(_tags(test["metadata"])):
            case.keys["tags"] = tags
        transformed = self.transformed or bool(options.keys() & {"transform", "postprocess"})
        for assertion in test["assert"]:
            add_assertion(conversion, case, assertion, variables, transformed)
        if options.get("transformVars"):
            conversion.add_placeholder(
                case, "transformVars", options["transformVars"], "code is not converted."
            )
        if (
            self.prompts
            and "_conversation" in as_text(self.prompts[0])
            and not options.get("disableConversation")
        ):
            self._continue_conversation(case, as_text(test["metadata"].get("conversationId")))
        conversion.leave_out(test, ("description", "vars", "assert", "options", "metadata"), case)
        used = ("prefix", "suffix", "transform", "postprocess", "transformVars", "disableDefaultAsserts")
        names_our_judge = _model_of(options.get("provider")) == conversion.judge
        conversion.leave_out(options, (*used, "provider") if names_our_judge else used, case)

    def _resolve_variables(self, case: CaseDraft, variables: dict[str, Json]) -> dict[str, Json]:
        """Resolve variables that refer to files or to other variables."""
        settled = dict(variables)
        for name, value in variables.items():
            with self.conversion.converting(case, f"vars.{name}", value):
                settled[name] = load_file_value(value, self.folder, [])
            if is_template(value):
                with suppress(Unconvertible):
                    settled[name] = render_template(value, variables)
        return settled

    def _input(
        self, case: CaseDraft, variables: dict[str, Json], own: list[str], options: dict[str, Json]
    ) -> Json:
        try:
            if not self.prompts:
                raise Unconvertible("the file has none.")
            prompt = _prompt(self.prompts[0], variables)
        except Unconvertible as why:
            self.conversion.note("changed", f"The input is the test's variables, not a prompt: {why}", case)
            prompt = as_text(variables[own[0]] if len(own) == 1 else {name: variables[name] for name in own})
        if not isinstance(prompt, str):
            self.conversion.leave_out({name: options.get(name) for name in ("prefix", "suffix")}, (), case)
            return prompt
        return as_text(options.get("prefix")) + prompt + as_text(options.get("suffix"))

    def _continue_conversation(self, case: CaseDraft, conversation: str) -> None:
        """Make the case replay its conversation from the start, with its checks on the last reply."""
        said = self.said.setdefault(conversation, [])
        said.append(as_text(case.keys["input"]))
        if said[1:]:
            whole = {key: case.expect.pop(key) for key in _OF_THE_WHOLE_CONVERSATION if key in case.expect}
            last = {"user": said[-1], "expect": case.expect} if case.expect else said[-1]
            case.keys |= {"input": said[0], "turns": [*said[1:-1], last]}
            case.expect = whole
            self.conversion.note(
                "changed", "The earlier tests of a conversation are played again as turns.", case
            )


def _prompt(template: Json, variables: dict[str, Json]) -> Json:
    """Render a prompt. Messages are rendered one by one, so that a quote in a variable cannot break them."""
    if template is None:
        raise Unconvertible("it is code, which is not run.")
    if isinstance(template, str) and template.lstrip().startswith("["):
        with suppress(ValueError):
            template = parse_cell(template)
    prompt = render_template(template, variables)
    is_chat = (
        isinstance(prompt, list)
        and prompt
        and all(isinstance(each, dict) and "role" in each for each in prompt)
    )
    return prompt if is_chat else as_text(prompt)


def _combinations(test: dict[str, Json]) -> Iterator[dict[str, Json]]:
    """Expand variables that list strings into one set of variables per combination."""
    expands = not test["options"].get("disableVarExpansion")
    choices = [
        value if expands and isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in test["vars"].values()
    ]
    if math.prod(map(len, choices)) > _MAX_COMBINATIONS:
        raise ValueError(f"The lists in `vars` make over {_MAX_COMBINATIONS:,} tests. Shorten them.")
    return (dict(zip(test["vars"], values, strict=True)) for values in product(*choices))


def _tags(metadata: dict[str, Json]) -> Iterator[str]:
    for key, values in metadata.items():
        for value in filter(None, map(as_text, listed(values))):
            yield value if key == "tags" else f"{key}:{value}"


def _model_of(provider: Json) -> str | None:
    found = _MODEL.fullmatch(as_text(provider.get("id") if isinstance(provider, dict) else provider))
    return f"{found[1]}:{found[2]}" if found else None


def _tool(declared: dict[str, Json]) -> dict[str, Json]:
    parameters = declared.get("parameters") or declared.get("input_schema")
    return {"description": as_text(declared.get("description"))} | (
        {"parameters": parameters} if parameters else {}
    )


def resolve_ref(value: Json, config: dict[str, Json], depth: int = 0) -> Json:
    """Resolve a `$ref` within the same file. Other values are unchanged."""
    if not (isinstance(value, dict) and "$ref" in value):
        return value
    target, steps = config, as_text(value["$ref"]).split("/")
    try:
        for step in steps[1:]:
            target = target[int(step) if isinstance(target, list) else step]
    except (LookupError, TypeError, ValueError):
        steps = []
    if steps[:1] != ["#"] or depth > MAX_DEPTH:
        raise ValueError(
            f"The $ref {shown(value['$ref'])} leads to nothing in this file. Write its value here."
        )
    target, own = (
        resolve_ref(target, config, depth + 1),
        {key: each for key, each in value.items() if key != "$ref"},
    )
    return mapping(target, "a $ref's target") | own if own else target


def named_files(reference: str, folder: Path) -> list[Path]:
    name = reference.removeprefix("file://")
    if "://" in name:
        raise ValueError(f"{shown(reference)} is not fetched. Save it as a file, and name that.")
    return find_files(name, folder) or [folder / name]


def load_file_value(value: Json, folder: Path, sources: list[Path]) -> Json:
    """Read the file that a `file://` value names. Other values are unchanged. Raises `Unconvertible`."""
    if not (isinstance(value, str) and value.startswith("file://")):
        return value
    path, *others = named_files(value, folder)
    if others or path.suffix.lower() not in _TEXT_SUFFIXES:
        raise Unconvertible(f"{shown(value)} is not one file of text or data.")
    sources.append(path)
    return (
        plain(read_document(path).data)
        if path.suffix.lower() in DOCUMENT_SUFFIXES
        else read_text(path).strip()
    )


def prompts_of(config: dict[str, Json], folder: Path) -> Iterator[Json]:
    """Yield each prompt as text or messages, or None if it is code."""
    entries = config.get("prompts")
    for entry in list(entries) if isinstance(entries, dict) else listed(entries):
        text = entry.get("raw") or entry.get("id") if isinstance(entry, dict) else entry
        if not (
            isinstance(text, str)
            and re.fullmatch(r"file://.*|exec:.*|\S+\.(txt|md|j2|json|ya?ml|py|js)", text)
        ):
            yield text
            continue
        for path in named_files(text, folder):
            yield from _prompts_in(path)


def _prompts_in(path: Path) -> list[Json]:
    suffix = path.suffix.lower()
    if suffix not in _TEXT_SUFFIXES:
        return [None]
    text = read_text(path)
    if suffix in DOCUMENT_SUFFIXES:
        with suppress(InputError):  # A template's loops can make it invalid until they are run.
            return [plain(read_document(path).data)]
    parts = re.split(r"(?m)^---[ \t]*$", text) if suffix == ".txt" else [text]
    return [part.strip() for part in parts if part.strip()]


def tests_in(path: Path, sheet: str | None = None) -> Iterator[PromptfooTest]:
    if path.suffix.lower() in DOCUMENT_SUFFIXES and isinstance(data := read_document(path).data, dict):
        rows = [Row(1, data)]
    else:
        rows = list(read_rows(path, known=COLUMNS, sheet=sheet))
    is_table = path.suffix.lower() in GRID_SUFFIXES
    empty = {name: "" for row in rows for name in row.values if not name.startswith("__")} if is_table else {}
    for line, values in rows:
        with errors_at(path, line):
            yield PromptfooTest(_test_of_cells(empty | values) if is_table else plain(values), path, line)


def _test_of_cells(cells: dict[str, str]) -> dict[str, Json]:
    test: dict[str, Json] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for name, cell in cells.items():
        text, key = str(cell), name.removeprefix("__")
        if not name.startswith("__"):
            test["vars"][name] = text
        elif key.startswith("expected"):
            test["assert"].append(assertion_in_cell(text))
        elif key.startswith("metadata:") and key.endswith("[]"):
            parts = re.split(r"(?<!\\),", text)
            test["metadata"][key[len("metadata:") : -2]] = [
                each.strip().replace("\\,", ",") for each in parts
            ]
        elif key.startswith("metadata:"):
            test["metadata"][key.removeprefix("metadata:")] = text
        elif key in ("prefix", "suffix"):
            test["options"][key] = text
        else:
            test[key] = text
    for index, assertion in enumerate(test["assert"], 1):
        for number in (1, "") if index == 1 else (index,):
            if test.pop(f"config:__expected{number}:threshold", None):
                assertion["threshold"] = to_number(cells[f"__config:__expected{number}:threshold"])
    return test
