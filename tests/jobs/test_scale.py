import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ..cases import ROOT, grouped_by_sklearn

ROWS = """
rng = np.random.default_rng(0)
p, user = rng.random(20_000).round(3), rng.integers(0, 50, 20_000)
y = rng.random(20_000) < p
"""


@pytest.mark.heavy
def test_32_ranks_give_the_right_figures(mpirun):
    outcome = mpirun(
        32,
        ROWS
        + """
import json
scope, own = fm.Scope({"b": fm.CTR(), "e": fm.ExactAUC(), "g": fm.GroupedAUC()}), slice(rank, None, size)
scope["b"].update(p[own], y[own])
scope["e"].update(p[own], y[own])
scope["g"].update(p[own], y[own], group=user[own])
figures = fleet.compute(scope)
say(json.dumps([figures[name] for name in ("b/auc", "e/auc", "g/gauc", "b/mae")] + [int(fleet.sum(rank))]))
""",
        seconds=180,
    ).quiet()
    rows = {"np": np}
    exec(ROWS, rows)
    p, y, user = rows["p"], rows["y"], rows["user"]
    (said,) = {line for rank in range(32) for line in outcome.said(rank)}
    expected = [*[roc_auc_score(y, p)] * 2, grouped_by_sklearn(p, y, user)["gauc"], np.abs(p - y).mean(), 496]
    assert json.loads(said) == pytest.approx(expected, abs=1e-12)
    assert outcome.out.count(said) == 32


@pytest.mark.heavy
def test_100_000_calls_leak_no_memory_and_no_handles(mpirun):
    outcome = mpirun(
        2,
        """
        from mpi4py import MPI
        mean, table = fm.Mean(), np.ones(100)

        def calls(rounds):
            for index in range(rounds):
                fleet.sum(1), fleet.max(table), fleet.auc(table, table), fleet.compute(mean)
                if index % 5 == 0:  # More communicators than MPICH has ids for.
                    comm = MPI.COMM_WORLD.Dup()
                    fleet.sum(1, util=comm)
                    comm.Free()
            request, comm = MPI.COMM_WORLD.Ibarrier(), MPI.COMM_WORLD.Dup()
            handles = request.py2f() & 0xFFFFFF, comm.py2f() & 0xFFFFFF
            request.Wait(), comm.Free()
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE"), *handles

        say(*np.subtract(calls(2000), calls(25_000)) * -1)
    """,
        seconds=240,
    ).quiet()
    for rank in (0, 1):
        memory, requests, communicators = map(int, outcome.said(rank)[0].split())
        assert memory < 2**20
        assert requests < 50 and communicators < 50


@pytest.mark.heavy
def test_an_exchange_beyond_2_to_the_31_bytes(mpirun):
    outcome = mpirun(
        2,
        """
        from fleetmetrics._transport import world
        link, count = world.link(), 2**28 + 12345
        (parcel, _) = link.all_to_all([{}, {"rows": np.arange(count)}] if rank == 0 else [{}, {}])
        if rank:
            rows = parcel["rows"]
            say(rows.nbytes > 2**31, bool((np.diff(rows) == 1).all()), rows[-1] == count - 1)
    """,
        seconds=300,
    )
    assert outcome.quiet().said(1) == ["True True True"]


def test_the_command_line_prints_the_demos_own_figures(mpirun):
    job = mpirun.python(4, ROOT / "scripts/train_digits.py", "--passes", "2", seconds=120).quiet().out
    table = mpirun.python(1, "-m", "fleetmetrics", "aggregate", "stats/pass-2").quiet().out
    figures = dict(line.split() for line in job.partition("compute:\n")[2].splitlines())
    assert figures == dict(line.split() for line in table.splitlines()[1:])
    assert float(figures["odd/auc"]) > 0.95
    assert f"auc {float(figures['odd/auc']):.4f}" in job
