from tests.faults import fault_run


def test_a_short_fault_run_loses_nothing(tmp_path, postgres):
    done = fault_run(tmp_path, postgres, jobs=24, clients=6, faults=8)
    assert len(done["faults"]) == 6
    assert max(done["attempts"]) > 1
    assert done["gave way"]
    assert done["lost a worker"]
