import pytest

from seatrial.core.calibration import Label
from seatrial.core.errors import InputError, PlatformError
from seatrial.history import cache
from seatrial.maintenance import copying
from seatrial.maintenance.backup import back_up, restore
from seatrial.maintenance.copying import copy_store
from seatrial.maintenance.transfer import Transfer
from seatrial.store import baselines, datasets, labels, quarantine, schema
from seatrial.store.artifacts import Artifacts
from seatrial.store.runs import add_spend
from seatrial.store.store import open_other, open_store
from seatrial.team import tokens
from tests.postgres import new_database
from tests.store.filling import NOW, add_run, contents, fill, on_laptop_and_team, on_team, publish, set_aside
from tests.store.records import a_trial, add_scores


def rows(store):
    with store.db.read() as connection:
        return {
            table.name: set(connection.execute(table.select())) for table in schema.metadata.sorted_tables
        }


def failing_after(monkeypatch, owner, name, calls):
    real, left = getattr(owner, name), iter(range(calls))

    def stand_in(*args):
        if next(left, None) is None:
            raise PlatformError("cut short")
        return real(*args)

    monkeypatch.setattr(owner, name, stand_in)


@on_team
def test_a_laptop_is_copied_whole_once_but_for_its_tokens(store, laptop, project, monkeypatch):
    fill(laptop)
    add_run(laptop.of_team("sales"), "theirs")
    add_run(store.of_team("elsewhere"), "takes the first key")
    monkeypatch.setenv("SEATRIAL_TEAM", "care")
    assert project.json("store", "copy", "laptop")["runs"] == 3
    care = store.of_team("care")
    assert contents(care) == contents(laptop)
    assert care.find_run("first").team == "care" and store.of_team("sales").find_run("theirs")
    assert not tokens.of_team(care.db)
    before = rows(store)
    assert copy_store(laptop, care) == Transfer() and rows(store) == before


@on_team
@pytest.mark.parametrize("step", [(Artifacts, "write"), (copying._TeamCopy, "_copy_rows_of_run")])
def test_a_copy_that_was_cut_short_shows_only_whole_runs_and_goes_on(store, laptop, monkeypatch, step):
    fill(laptop)
    with monkeypatch.context() as patch, pytest.raises(PlatformError, match="cut short"):
        failing_after(patch, *step, calls=1)
        copy_store(laptop, store)
    for listed in store.list_runs():
        assert list(store.trials(listed.run.id)) == list(laptop.trials(listed.run.id))
    copy_store(laptop, store)
    assert contents(store) == contents(laptop)


@on_team
def test_later_changes_follow_but_never_replace_the_teams_own(store, laptop, tmp_path):
    fill(laptop)
    back_up(laptop, tmp_path / "earlier")
    copy_store(laptop, store)
    basis = cache.version_of(store.db, ["first"])
    add_scores(laptop, "first", [a_trial("b", status="errored", scorer="third")])
    baselines.promote(laptop.db, "second")
    add_spend(laptop.db, "first", 1)
    assert copy_store(laptop, store).notes == []
    assert contents(store) == contents(laptop) and cache.version_of(store.db, ["first"]) != basis
    with open_other(str(tmp_path / "earlier" / ".seatrial")) as earlier:
        assert len(copy_store(earlier, store).notes) == 1
    assert contents(store) == contents(laptop)

    for side, status, score in ((store, "failed", 1), (laptop, "errored", 2)):
        add_scores(side, "second", [a_trial(status=status)])
        labels.save_labels(side.db, [("f00d", Label(score, "ann", NOW))])
        publish(side, status)
    publish(laptop, "a version that the team lacks")
    ours = contents(store)
    notes = " ".join(copy_store(laptop, store).notes)
    assert contents(store) == ours and len(datasets.versions_of(store)) == 2
    assert all(name in notes for name in ("run second", "labels for f00d", "datasets for set"))


@on_team
def test_a_copy_cannot_move_the_gate_of_a_suite_that_the_team_runs(store, laptop):
    add_run(store, "ours", age=1, label="main")
    baselines.promote(store.db, "ours")
    add_run(laptop, "mine", label="main")
    baselines.promote(laptop.db, "mine")
    set_aside(laptop, "a")
    assert "Left the baseline and quarantine" in copy_store(laptop, store).notes[-1]
    assert [store.find_run(label).id for label in ("main", "main-copied")] == ["ours", "mine"]
    assert [each.run.id for each in baselines.promoted(store.db)] == ["ours"]
    assert not quarantine.entries(store.db)


def test_bad_sources_are_refused(laptop, tmp_path):
    with pytest.raises(InputError, match="nothing to back up"):
        back_up(laptop, tmp_path / "backup")
    add_run(laptop, "r")
    with pytest.raises(InputError, match="There is no store"):
        open_other(str(tmp_path / "typo"))
    assert not (tmp_path / "typo").exists()
    with pytest.raises(InputError, match="Both stores are"):
        copy_store(laptop, laptop)
    with open_store() as store, open_other(str(tmp_path / "laptop"), str(tmp_path / "wrong")) as wrong:
        with pytest.raises(InputError, match="none of their traces"):
            copy_store(wrong, store)
        assert not store.list_runs()


@on_laptop_and_team
def test_a_backup_restores_every_row_and_file_and_takes_new_runs(store, request, project, tmp_path):
    cookie = fill(store)
    add_run(store.of_team("sales"), "theirs")
    project.seatrial("store", "backup", "backup", exit_code=0)
    place = {
        "SEATRIAL_STORE": str(tmp_path / "new"),
        "SEATRIAL_ARTIFACTS": str(tmp_path / "new" / "artifacts"),
    }
    if not store.db.file:
        database = new_database(request.getfixturevalue("postgres_server"))
        place = {"SEATRIAL_STORE": database, "SEATRIAL_ARTIFACTS": f"{store.location.artifacts}-new"}
    project.seatrial("store", "restore", "backup", env=place, exit_code=0)
    with open_store(place["SEATRIAL_STORE"], artifacts=place["SEATRIAL_ARTIFACTS"]) as new:
        assert rows(new) == rows(store) and contents(new) == contents(store)
        assert list(new.of_team("sales").trials("theirs")) == [a_trial()]
        assert tokens.by_cookie(new.db, cookie)
        add_run(new, "later")
        add_scores(new, "later", [a_trial()])
        baselines.promote(new.db, "later")
        with pytest.raises(InputError, match="not empty"):
            restore(new, tmp_path / "backup")
    with pytest.raises(InputError, match="not empty"):
        back_up(store, tmp_path / "backup")


def test_a_backup_is_one_moment_and_half_of_one_is_refused(store, laptop, tmp_path, monkeypatch):
    fill(store)
    before, folder = contents(store), tmp_path / "backup"
    with monkeypatch.context() as patch, pytest.raises(PlatformError):
        failing_after(patch, Artifacts, "write", calls=1)
        back_up(store, folder)
    with pytest.raises(InputError, match="never finished"):
        restore(laptop, folder)
    read = Artifacts.read

    def read_while_a_run_goes_on(*args):
        store.add_trials("second", [a_trial("late")])
        return read(*args)

    with monkeypatch.context() as patch:
        patch.setattr(Artifacts, "read", read_while_a_run_goes_on)
        back_up(store, folder)
    restore(laptop, folder)
    assert contents(laptop) == before != contents(store)
