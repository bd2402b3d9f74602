"""What each rank knows at exit of how it, and the others, end."""

import pytest

from ..launching import run_alone

LISTEN = """
from fleetmetrics._transport import world
hooks = world.WORLD.hooks
world.link().watch_end()
hooks.on_end(say)
"""
ENDINGS = {
    "sys.exit(3)": (3, "exited with status 3"),
    "hooks.fail_at_exit('lost a call')": (1, "lost a call"),
    "raise ValueError('late')": (1, "raised ValueError: late"),
}
ALONE = {
    "raise SystemExit('bad data')": (1, "exited with status 1: bad data"),
    "hooks.fail_at_exit('lost a call'); sys.exit(75)": (75, "exited with status 75"),
    "hooks.fail_at_exit('lost a call'); sys.exit(0)": (1, "lost a call"),
    "try: sys.exit(3)\nexcept SystemExit as error: assert error.code == 3": (0, "None"),
}


@pytest.mark.parametrize("ending", ALONE)
def test_a_process_knows_how_it_ends(tmp_path, ending):
    outcome = run_alone(tmp_path, f"{LISTEN}log = open('log', 'w'); log.write('kept')\n{ending}")
    assert (outcome.status, *outcome.said(0)) == ALONE[ending]
    assert (tmp_path / "log").read_text() == "kept"


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.heavy)])
def test_a_child_of_multiprocessing_knows_how_it_ends(tmp_path, method):
    source = f"""
        import multiprocessing

        def work(ending):
            exec({LISTEN!r} + ending)

        if __name__ == "__main__":
            for ending in {list(ENDINGS)}:
                child = multiprocessing.get_context("{method}").Process(target=work, args=[ending])
                child.start()
                child.join()
                say(child.exitcode)
    """
    said = run_alone(tmp_path, source).ok().said(0)
    assert said == ["exited with status 3", "3", "lost a call", "1", "exited with status 1", "1"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_rank_0_hears_of_a_rank_that_fails_after_its_last_call(mpirun, ending):
    outcome = mpirun(2, f"{LISTEN}fleet.sum(1)\nif rank: time.sleep(0.3); {ending}")
    status, cause = ENDINGS[ending]
    assert (outcome.status, outcome.said(0), outcome.said(1)) == (status, [f"rank 1 {cause}"], [cause])


def test_ranks_that_all_exit_with_a_status_finish_their_calls_and_are_not_aborted(mpirun):
    source = """
        for _ in range(30):
            last = fleet.compute_async(fm.Mean())
        last.add_done_callback(lambda done: say(done.result()["count"]))
        sys.exit(75)
    """
    outcome = mpirun(2, source)
    assert (outcome.status, outcome.said(0), outcome.said(1)) == (75, ["0"], ["0"])
    assert "mpi_abort" not in outcome.err.lower()
