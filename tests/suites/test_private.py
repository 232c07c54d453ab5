from seatrial.suites.load import load_suite
from seatrial.suites.private import private_files


def test_suites_and_all_that_they_expect_are_private_and_nothing_else(project):
    private = {
        "evals/suite.yaml": "name: s\nagent: ../agent.py:run\nworld: {tables: {t: t.csv}}\n"
        "expect: {scorers: [own_checks.scorers:f, ../agent.py:score]}\ncases: [more.csv]",
        "evals/more.csv": "id,input\na,x",
        "evals/t.csv": "id\n1",
        "evals/own_checks/scorers.py": "",
        "other/inline.json": '{"name": "o", "cases": [{"id": "a", "input": "x", "expect": {"contains": "y"}}]}',
        "other/suite.yml": "name: o\nunknown: 1\nexpect: {scorers: s.py:f}\ncases: [{file: 'rows/*.jsonl'}]",
        "other/rows/a.jsonl": "{}",
        "other/s.py": "",
        "other/long.yaml": f"name: o\ndescription: {'x' * 300_000}\ncases: [late.csv]",
        "other/late.csv": "",
        "other/broken.yaml": "name: o\ncases:\n- {input: a.csv, expect: {contains: y}",
    }
    readable = {
        "agent.py": "",
        "prompts.yaml": "name: prompts\nuse_cases: [refunds]",
        "data/law.json": '{"name": "law", "cases": [{"title": "A v. B", "file": "a.pdf"}]}',
        "data/a.pdf": "",
        "data/products.csv": "id\n1",
    }
    for name, text in (private | readable).items():
        project.write(name, text)
    found = private_files(load_suite(project.folder / "evals/suite.yaml"), None, project.folder, None)
    assert {str(path.relative_to(project.folder)) for path in found} == private.keys()
