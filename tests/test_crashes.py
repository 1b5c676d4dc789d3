from tests.crashes import kill_and_check


def test_a_killed_writer_loses_nothing_and_leaves_nothing_wrong(tmp_path):
    assert kill_and_check(tmp_path, kills=4, seed=1).total() == 4
