"""Time showing, saving, removing and restoring one case of a long file, in a process that has loaded the suite.

python benchmarks/case_editing.py [CASES]
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from seatrial.authoring.editor.editing import CaseEditor, written_case
from seatrial.files.yaml_writing import yaml_document
from seatrial.store.store import open_store


def files(count):
    cases = [
        {"id": f"c{n}", "input": f"Where is my order {n}?", "expect": {"contains": ["order", f"no {n}"]}}
        for n in range(count)
    ]
    rows = (f"{each['id']};{each['input']};{'|'.join(each['expect']['contains'])}\n" for each in cases)
    yield "cases.yaml", yaml_document(cases)
    yield "cases.json", json.dumps(cases, indent=2)
    yield "cases.jsonl", "".join(f"{json.dumps(each)}\n" for each in cases)
    yield "cases.csv", "id;input;contains\n" + "".join(rows)


def timed(name, work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    print(f"  {name} {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} CPU)", end="")
    return result


def main(count):
    for name, text in files(count):
        with tempfile.TemporaryDirectory() as folder, open_store(Path(folder, "store")) as store:
            Path(folder, name).write_text(text)
            Path(folder, "suite.yaml").write_text(f"name: s\ncases: [{name}]\n")
            editor, id = CaseEditor(store, Path(folder, "suite.yaml"), "me", trusted=False), f"c{count // 2}"
            print(name, end="")
            timed("load", partial(getattr, editor, "editable"))
            found = timed("show", partial(written_case, editor.editable, id))
            saved = timed("save", partial(editor.save, found.case | {"input": "Where?"}, found.version))
            timed("remove", partial(editor.remove, id, saved.version))
            timed("restore", partial(editor.restore, id, 1, None))
            print()
            assert Path(folder, name).read_text() == text


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000)
