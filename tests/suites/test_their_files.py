import pytest

from seatrial.core.errors import InputError
from seatrial.labels.files import read_labels
from seatrial.suites.case_files import matching_files
from seatrial.suites.load import load_suite

TABLE = "id,input,equals\nsum,1+1,2\nTotal,What is the total?,3\n"


def ids(project, table):
    project.write("c.csv", table)
    return [case.id for case in load_suite(project.write("s.yaml", "name: s\ncases: c.csv")).cases]


def test_a_fence_is_no_case_and_a_case_may_be_named_like_a_total(project):
    assert ids(project, f"```csv\n{TABLE}```\n") == ["sum", "Total"]


@pytest.mark.parametrize("row", ["TOTAL,2,5", "Average,,2.5", ",Grand total:,5"])
def test_a_row_of_totals_is_refused(project, row):
    with pytest.raises(InputError, match=r"c.csv:4: .* looks like a sum"):
        ids(project, TABLE + row)


def test_labels_have_keys_in_any_spelling_or_mapped_ones(project):
    path = project.write("l.json", [{"Case": "a", "Label": 1, "Rating": 4, "REPEAT": 2}])
    [(_, row)] = read_labels(path, {"label": "Rating"})
    assert (row.case, row.label, row.repeat) == ("a", 4, 2)


def test_a_pattern_skips_looping_links_and_hidden_names(project):
    folder = project.folder
    wanted = [project.write(name, "") for name in ("cases/a.yaml", "cases/more/b.yaml")]
    hidden = [project.write(name, "") for name in ("cases/._a.yaml", "cases/.old/c.yaml")]
    for name in ("again", "and-again"):
        (folder / "cases" / name).symlink_to(".")
    assert matching_files("cases/**/*.yaml", folder, None) == wanted
    assert matching_files(f"{folder}/cases/**.yaml", folder / "elsewhere", None) == wanted[:1]
    assert matching_files("cases/.old/*", folder, None) == hidden[1:]
