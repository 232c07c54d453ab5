from pathlib import Path

from seatrial.runner.trial.visibility import Visibility


def test_of_hidden_files_with_one_name_the_advice_is_about_the_one_meant():
    other, own = Path("/shop/other/.env"), Path("/shop/care/.env")

    def advice(error, withheld, named=()):
        found = Visibility([], (), named, [], dict.fromkeys(withheld, "it holds credentials"), own.parent)
        return found.advice(error)

    assert "`expose: [.env]`" in advice("No such file: '.env'", [other, own])
    assert "`expose: [../other/.env]`" in advice(f"No such file: '{other}'", [own, other])
    assert advice("No such file: '.env'", [other], named=(own,)) == ""


def test_a_folder_in_a_traceback_is_not_taken_for_a_hidden_file_of_that_name(tmp_path):
    (tmp_path / "recording").mkdir()
    withheld = dict.fromkeys([tmp_path / "bin/seatrial", tmp_path / "recording"], "it may hold expectations")
    found = Visibility([], (), (), [], withheld, tmp_path)
    assert found.advice('File "/lib/seatrial/sandbox/guest/load.py", line 3') == ""
    assert "`expose: [recording]`" in found.advice("No such file: 'recording/a.json'")
