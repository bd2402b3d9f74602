import importlib.util
import json
import sys

import pytest

from ..launching import isolated, run, write_job

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.skipif(not importlib.util.find_spec("paddle"), reason="needs Paddle"),
]

PROGRAM = """
import json
import paddle
from mpi4py import MPI
from paddle.distributed.fleet import metrics as theirs

class Util:
    def all_reduce(self, array, mode):
        out = np.empty_like(array)
        MPI.COMM_WORLD.Allreduce(array, out, getattr(MPI, mode.upper()))
        return out

paddle.enable_static()
pred = paddle.static.data("pred", [-1, 1], "float32")
label = paddle.static.data("label", [-1, 1], "int64")
_, _, (_, _, stat_pos, stat_neg, *_) = paddle.static.auc(paddle.concat([1 - pred, pred], 1), label)
sqrerr, abserr, prob, _, pos, total = paddle.static.ctr_metric_bundle(pred, label.astype("float32"))
executor = paddle.static.Executor(paddle.CPUPlace())
executor.run(paddle.static.default_startup_program())
rng, own = np.random.default_rng(rank), fm.CTR(num_thresholds=4095)
for _ in range(2 + rank):
    p = rng.random((300, 1), np.float32)
    y = (rng.random((300, 1)) < p).astype(np.int64)
    executor.run(feed={"pred": p, "label": y})
    own.update(p, y)

def figures(metrics, form, **options):
    return [
        float(np.ravel(getattr(metrics, name)(*map(form, variables), **options))[0])
        for name, *variables in [
            ("auc", stat_pos, stat_neg), ("mae", abserr, total), ("mse", sqrerr, total), ("rmse", sqrerr, total),
            ("acc", pos, total), ("sum", prob), ("max", total), ("min", total),
        ]
    ]

scope = paddle.static.global_scope()
as_array = lambda variable: np.array(scope.find_var(variable.name).get_tensor())
flat = lambda variable: as_array(variable).ravel() if as_array(variable).size == 1 else as_array(variable)
say(json.dumps(figures(theirs, flat, util=Util())))
for form in (lambda variable: variable, lambda variable: variable.name, as_array):
    for options in ({}, {"scope": scope}, {"util": Util()}):
        say(json.dumps(figures(fleet, form, **options)))
assert (own.stat_pos == as_array(stat_pos)[0]).all() and (own.stat_neg == as_array(stat_neg)[0]).all()
"""


def test_a_static_graph_program_swaps_its_import(mpirun):
    # ctr_metric_bundle runs only on Paddle's older graph format.
    outcome = mpirun(2, PROGRAM, env={"FLAGS_enable_pir_api": "0"}, seconds=120).ok()
    paddles, *ours = map(json.loads, outcome.said(0))
    assert len(ours) == 9
    assert all(figures == pytest.approx(paddles, rel=1e-6) for figures in ours)
    assert ours[0][0] == pytest.approx(paddles[0], rel=1e-14)
    assert outcome.said(1) == outcome.said(0)


def test_a_value_with_no_name_gets_a_cure(mpirun):
    outcome = mpirun(
        1,
        """
        import paddle
        paddle.enable_static()
        attempt(lambda: fleet.sum(paddle.static.data("x", [1], "float32") + 1))
    """,
    )
    assert "Executor.run" in outcome.ok().said(0)[0]


def paddle_launch(directory, source, **env):
    launcher = ["-m", "paddle.distributed.launch", "--nproc_per_node", "2", "--log_dir", "logs"]
    outcome = run(isolated([sys.executable, *launcher, write_job(directory, source)]), directory, env, 120)
    outcome.out = "".join(log.read_text() for log in directory.glob("logs/workerlog.*"))
    return outcome.ok()


def test_a_util_whose_gloo_is_off_does_not_pass_for_all_ranks(tmp_path, mpirun):
    source = """
        import paddle.distributed.fleet as theirs
        attempt(lambda: fleet.sum(rank + 1, util=theirs.util))
        theirs.util._set_role_maker(theirs.PaddleCloudRoleMaker())
        assert theirs.util.all_reduce([5]) == [5]
        attempt(lambda: fleet.sum(rank + 1, util=theirs.util))
        attempt(lambda: fleet.acc(rank, 1, util=theirs.util))
        attempt(lambda: fleet.auc([0, rank], [1 - rank, 0], util=theirs.util))
    """
    outcome = paddle_launch(tmp_path, source)
    said = outcome.said(0) + outcome.said(1)
    assert [line.startswith("LaunchError") and "PADDLE_WITH_GLOO" in line for line in said] == [True] * 8
    assert mpirun(2, source, seconds=120).ok().said(1) == ["3", "3", "0.5", "1.0"]


def test_counts_and_floats_stay_exact_over_paddles_gloo(tmp_path):
    source = """
        import paddle
        import paddle.distributed.fleet as theirs
        paddle.enable_static()
        theirs.init(is_collective=True)
        for call in (
            lambda util: fleet.sum(rank + 1, util=util),
            lambda util: fleet.sum([2.0**24 + rank, -(2.0**40) - 1], util=util).tolist(),
            lambda util: fleet.sum([2**61 + rank, -rank], util=util).tolist(),
            lambda util: fleet.sum([[0.1, 1][rank], 1e300], util=util).tolist(),
            lambda util: fleet.min([-0.1 * rank, [1, np.nan][rank]], util=util).tolist(),
            lambda util: fleet.acc(2**24 + rank, 2**25, util=util),
            lambda util: fleet.auc([0, 2**24 + rank], [0, 0] if rank else [1, 1], util=util),
            lambda util: fleet.sum([1] * (rank + 1), util=util),
        ):
            attempt(lambda: call(theirs.util))
    """
    gloo = {
        "PADDLE_WITH_GLOO": "1",
        "PADDLE_GLOO_RENDEZVOUS": "2",
        "PADDLE_GLOO_FS_PATH": str(tmp_path / "gloo"),
    }
    outcome = paddle_launch(tmp_path, source, **gloo)
    expected = [
        3,
        [2.0**25 + 1, -(2.0**41) - 2],
        [2**62 + 1, -1],
        [1.1, 2e300],
        [-0.1, float("nan")],
        (2**25 + 1) / 2**26,
        0.75,
    ]
    for rank in (0, 1):
        *values, mismatch = outcome.said(rank)
        assert values == list(map(str, expected))
        assert mismatch.startswith("MismatchError")
