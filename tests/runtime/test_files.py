import pytest

from bingped.runtime.files import lock_output, write_atomically


@pytest.mark.parametrize(("locked_name", "other_name"), [("people", "people.csv"), ("a.csv", "a.part-2.csv")])
def test_claiming_one_output_leaves_another_jobs_temporary_file(tmp_path, locked_name, other_name):
    with write_atomically(tmp_path / other_name) as temporary_path:
        temporary_path.write_text("hours of work")
        with lock_output(tmp_path / locked_name):
            pass
    assert (tmp_path / other_name).read_text() == "hours of work"


@pytest.mark.parametrize("name", ["people", "people.csv", "[a].b.csv"])
def test_claiming_deletes_what_a_killed_job_left(tmp_path, name):
    with write_atomically(tmp_path / name) as temporary_path:
        temporary_path.touch()
    temporary_path.touch()
    with lock_output(tmp_path / name):
        assert not temporary_path.exists()
