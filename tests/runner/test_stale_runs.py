"""An older run does not stand in for the one that was meant."""


def test_a_label_is_not_left_with_the_version_before_one_that_could_not_start(project, suite):
    path = suite(1)
    first = project.json("run", path, "--name", "new", exit_code=0)["run"]
    assert "are both run" in project.seatrial("compare", "new", first, exit_code=2).stderr
    path.write_text("(")
    project.seatrial("run", path, "--name", "new", exit_code=2)
    assert [each["code"] for each in project.json("gate", "new", exit_code=3)["reasons"]] == ["unfinished"]
    assert project.json("run", suite(1), "--baseline", "new", exit_code=0)["comparison"]["baseline"] == first
