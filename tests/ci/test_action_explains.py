"""The Action's `explain` input, against the stand-in for GitHub's API."""

from tests.ci.test_action import git, hub  # noqa: F401

AGENT = """
    def run(task):
        rules = open("rules.txt").read()
        wrong = "Refuse" in rules if int(task.input) % 2 else "Check" not in rules
        return "no" if wrong else "refund"
"""
RULES = "One.\nTwo.\nCheck the order.\nThree.\nFour.\n"


def test_the_finding_goes_on_the_pull_requests_own_lines_and_leaves_with_the_fault(hub):  # noqa: F811
    hub.commit("main", {"agent.py": AGENT, "rules.txt": RULES})
    head = hub.commit("change", {"rules.txt": "One.\nTwo.\nThree.\nFour.\nSmile.\nRefuse ``` @all\n"})
    hub.commit("main", {"rules.txt": f"The target has moved on.\n{RULES}"})
    git(hub.origin.folder, "switch", "-c", "merge")
    git(hub.origin.folder, "merge", "-m", "Merge", "change")
    hub.api.diff = {("rules.txt", "LEFT", 3), ("rules.txt", "RIGHT", 5), ("rules.txt", "RIGHT", 6)}
    assert hub.job(1, checkout="merge", explain="true")["verdict"] == "block"
    removed, added = hub.api.on_lines
    assert [(each["side"], each["line"], each["commit_id"]) for each in (removed, added)] == [
        ("LEFT", 3, head),
        ("RIGHT", 6, head),
    ]
    assert "````diff\n+ Refuse ``` @all\n````" in added["body"] and "Smile" not in hub.summary
    [comment] = hub.api.comments
    assert (
        hub.summary.count("BLOCK") == 1
        and "- Check the order." in hub.summary
        and hub.summary in comment["body"]
    )

    hub.api.on_lines.append(quoted := added | {"id": 99, "user": {"type": "User"}})
    hub.commit("change", {"rules.txt": f"{RULES}Smile.\n"})
    assert hub.job(0, explain="true")["verdict"] == "ship"
    assert hub.api.on_lines == [quoted] and "Which lines" not in hub.api.comments[0]["body"]
