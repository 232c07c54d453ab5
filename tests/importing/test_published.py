import pytest

from benchmarks.published_results import BENCHMARKS, Audit


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_sample_of_published_results_comes_out_of_the_commands(name, public_data, tmp_path):
    audit = Audit(tmp_path, most=2)
    BENCHMARKS[name](public_data / name, audit)
    assert audit.wrong == []
    assert audit.checked >= 15
