from tests.workspaces.conftest import shop  # noqa: F401


def test_a_worker_grades_a_workspace_and_hides_its_tests(fleet, shop):  # noqa: F811
    fleet.start_worker()
    search = 'grep -rl "tax.du[e](100)" . "$AGENT_FOLDER"; ls "$AGENT_FOLDER/agent.py"'
    cases = {
        "fixes": (shop.fix, {"verify": shop.verify}),
        "idle": ("true", {"verify": shop.verify}),
        "reads": (search, {"regex": [r"^/\S+/agent\.py\s*$"], "not_contains": ["check.py"]}),
    }
    results = fleet.wait(fleet.submit(shop(cases))).results
    statuses = {each.case: each.status for each in results}
    assert statuses == {"fixes": "passed", "idle": "failed", "reads": "passed"}, results
