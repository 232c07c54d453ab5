from benchmarks.bfcl import check


def test_recorded_model_outputs_get_their_known_verdicts(public_data, tmp_path):
    categories = {"simple_python", "parallel_multiple"}
    played, differences, comparison = check(public_data / "bfcl", tmp_path, every=6, categories=categories)
    assert (played, differences) == (140, [])
    assert comparison["verdict"] == "block"
