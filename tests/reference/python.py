"""Builds docs/reference/python.md from the signatures and docstrings of the public names.

It reads them from the source text, which is the same on every Python and names no internal module.
"""

import ast
import inspect
import textwrap
from itertools import zip_longest

import seatrial
import seatrial.data
import seatrial.graph
from seatrial.demos.revenue.company import write_exports
from seatrial.demos.scripted_model import scripted_model
from seatrial.sandbox.guest.task import AttachedFile
from seatrial.store.store import Store
from seatrial.world.data.snapshot import Snapshot, write_snapshot
from tests.reference.parts import structs_in, table

OPENING = """# Python API

Use the Python API to run a suite from a script or a notebook, and to read stored runs.

<!-- Written by `python -m tests.reference`. Edit the docstrings, or the generator's text, not this page. -->

```console
$ seatrial init
```

```python
import seatrial

evaluation = seatrial.run("suite.yaml", label="v1", repeats=2)
print(evaluation.verdict.decision, evaluation.summary.pass_rate)

with seatrial.open_store() as store:
    for listed in store.list_runs(whole=True, limit=5):
        print(listed.run.id, listed.totals.pass_rate)
        for trial in store.trials(listed.run.id, status="failed"):
            print(trial.result.case, trial.result.reason, trial.trace.tool_calls)
```

`run` and `arun` take the options of [`seatrial run`](cli.md#run) as keywords, with underscores for hyphens. These
have other names:

| Option | Keyword |
|---|---|
| `--name` | `label` |
| `--yes` | `approve` |
| `--tag`, `--exclude-tag`, `--difficulty`, `--case` | `tags`, `exclude_tags`, `difficulties`, `ids` |

Import from the modules that head the sections below. `open_store` can also be imported from `seatrial.store.store`.
In the tables, `Json` stands for any JSON data.
"""
# Of these classes' methods and attributes, only the listed ones are public.
MEMBERS = {
    "Case": "messages text",
    "Evaluation": "rows to_pandas",
    "Verdict": "",
    "Trace": "text said by_turn tool_calls model_calls",
    "Tables": "now of",
    "Table": "get where containing insert update delete",
    "Store": "find_run list_runs results results_of trials trial outputs cases_of suite_of",
    "DataInterface": "version keys now aggregate tool_schemas call acall",
    "LiveSellerData": "__init__",
    "SnapshotSellerData": "",
    "Snapshot": "",
}
RETURNED = (
    "Verdict Reason Summary Comparison MetricComparison Run Trial Result Score ToolCall ModelCall Event Gap"
)
# These two are not Seatrial's own classes, so their docstrings do not describe this use.
BORROWED = {
    "Meta": "This is msgspec's `Meta`. In `Annotated`, it adds bounds and a description to a query's parameter.",
    "Scope": "Declares whose data an interface may see, as in `shop: Scope[str]`. The constructor sets it once.",
}


def parsed(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def written(node):
    return ast.unparse(node).replace("'", '"') if node else ""


def annotation(node):
    return written(node).strip('"') if isinstance(node, ast.Constant) else written(node)


def signature(node, name):
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg) and argument.annotation:
            argument.annotation = ast.Name(annotation(argument.annotation))
    node.args.args = [each for each in node.args.args if each.arg not in ("self", "cls")]
    returns = "" if node.name == "__init__" else f" -> {annotation(node.returns)}"
    return (
        f"{'async ' if isinstance(node, ast.AsyncFunctionDef) else ''}{name}({written(node.args)}){returns}"
    )


def attributes(body):
    """Yield the name, type and docstring of each attribute that a class body or its `__init__` sets."""
    for statement, following in zip_longest(body, body[1:]):
        note = following.value if isinstance(following, ast.Expr) else None
        note = note.value if isinstance(note, ast.Constant) else ""
        match statement:
            case ast.AnnAssign(target=ast.Name(name) | ast.Attribute(attr=name)):
                yield name, annotation(statement.annotation), note
            case ast.Assign(targets=[ast.Attribute(attr=name)]):
                yield name, "", note
            case ast.FunctionDef(name="__init__"):
                yield from attributes(statement.body)
            case ast.FunctionDef(decorator_list=[ast.Name("property")]):
                yield statement.name, annotation(statement.returns), ast.get_docstring(statement) or ""


def describe_class(cls):
    node, fields = parsed(cls), getattr(cls, "__struct_fields__", ())
    listed = MEMBERS.get(cls.__name__)

    def public(name):
        return name in fields or (not name.startswith("_") if listed is None else name in listed.split())

    bases = [base for base in reversed(cls.__mro__[1:]) if fields and base.__module__.startswith("seatrial.")]
    body = [statement for each in (*map(parsed, bases), node) for statement in each.body]
    rows = [
        [f"`{name}`", kind and f"`{kind}`", note] for name, kind, note in attributes(body) if public(name)
    ]
    methods = [
        [
            f"`{signature(each, cls.__name__ if each.name == '__init__' else each.name)}`",
            ast.get_docstring(each) or "",
        ]
        for each in node.body
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
        and public(each.name)
        and "property" not in map(written, each.decorator_list)
    ]
    return [
        f"{ast.get_docstring(node)}\n" if ast.get_docstring(node) else "",
        table(["Attribute", "Type", "Meaning"], rows) if rows else "",
        table(["Method", "Meaning"], methods) if methods else "",
    ]


def describe(name, thing):
    if name in BORROWED:
        parts = [f"{BORROWED[name]}\n"]
    elif isinstance(thing, type):
        parts = describe_class(thing)
    else:
        node = parsed(thing)
        note = ast.get_docstring(node)
        parts = [f"```text\n{signature(node, name)}\n```\n", note and f"{note}\n"]
    return "\n".join([f"### `{name}`\n", *filter(None, parts)])


def section(title, opening, things):
    functions_first = sorted(things, key=lambda name: not inspect.isfunction(things[name]))
    return "\n".join(
        [f"## {title}\n", f"{opening}\n", *(describe(name, things[name]) for name in functions_first)]
    )


def exported(module):
    things = {name: getattr(module, name) for name in module.__all__}
    return section(f"`{module.__name__}`", module.__doc__, things)


def named(*things):
    return {each.__name__: each for each in things}


def page():
    records = structs_in(seatrial.Evaluation, Store.trial.__annotations__["return"])
    tools = type(seatrial.Task("", b"", b"", b"[]", None, None).tools)
    given = named(tools, AttachedFile, type(seatrial.Tables.of({"orders": []})["orders"]), Store)
    return "\n".join(
        [
            OPENING,
            exported(seatrial),
            section(
                "Objects that you are given",
                "You do not import these. `Tools` is `task.tools`, `Table` is `world[NAME]`, and `open_store`\n"
                "returns a `Store`. The rest are the records inside an `Evaluation` or a stored trial.",
                given | {name: records[name] for name in RETURNED.split()},
            ),
            exported(seatrial.data),
            exported(seatrial.graph),
            section(
                "`seatrial.world.data.snapshot`",
                "Write a [snapshot file](formats.md#snapshot) from your own rows.",
                named(write_snapshot, Snapshot),
            ),
            section(
                "`seatrial.demos.scripted_model`",
                "A stand-in for a hosted model. `seatrial.demos.support.model.reply` is the tutorial's script.",
                named(scripted_model),
            ),
            section(
                "`seatrial.demos.revenue.company`",
                "Write the CRM, mail and calendar exports of a made-up company, for trying the knowledge graph.",
                named(write_exports),
            ),
        ]
    )
