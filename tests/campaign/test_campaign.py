import pytest

from .__main__ import campaign
from .judge import judge, play
from .judge_training import problems_of_run
from .schedule import MODULES, Schedule, plan_of, schedule, training
from .verdicts import (
    BROKEN,
    CAUGHT,
    ENDED,
    GOOD,
    LOST,
    RECOVERED,
    REFUSED,
    RESUMED,
    WRONG,
    history_of,
    launch,
)


@pytest.mark.heavy
def test_100_random_schedules(mpirun):
    verdicts = list(campaign(map(plan_of, range(100)), mpirun.command, jobs=4))
    bad = [
        f"seed {each.plan.seed}: {each.outcome}: {each.detail}"
        for each in verdicts
        if each.outcome not in GOOD
    ]
    assert not bad, "\n".join(bad)
    assert {each.outcome for each in verdicts} >= {ENDED, RECOVERED, RESUMED, REFUSED}
    assert sum(each.is_inside for each in verdicts) > 20


@pytest.mark.heavy
def test_the_judge_sees_each_wrong_value_and_a_wrong_status(mpirun, tmp_path):
    plans = map(schedule, range(1000))
    plan = next(each for each in plans if (each.fault, each.policy) == ("bad input", "go on"))
    trial, job = play(plan, mpirun.command, tmp_path)
    assert trial.verdict(job.status) == (RECOVERED, "") and trial.verdict(1)[0] == BROKEN
    for event in trial.of("value"):
        if not isinstance(right := event["value"], str | None):
            count = f"at{event['at']}/mean/count"
            event["value"] = {**right, count: right[count] + 1} if isinstance(right, dict) else -1
            assert trial.verdict(0)[0] == WRONG
            event["value"] = right


@pytest.mark.heavy
def test_the_judge_sees_a_lost_entry_and_a_wrong_one(mpirun, tmp_path):
    plan = training(2)
    launch(mpirun.command, 1, tmp_path, "trainer", plan, "restart").ok()
    history = history_of(tmp_path / "run")
    assert not list(problems_of_run(plan, history, plan.steps))
    for step, row in history.items():
        wrong = {name: value + 1 for name, value in row.items()}
        for outcome, changed in ((LOST, {}), (WRONG, wrong)):
            assert next(problems_of_run(plan, {**history, step: changed}, plan.steps))[0] == outcome


#: Rank 2 is interrupted, inside an earlier call or just before the first gather, and goes on.
TWO_GATHERS = [
    (
        388,
        3,
        ["init", "async beside max", "min", "max", "auc", "gather", "gather", "barrier", "compute"],
        47,
        1,
    ),
    (900, 4, ["init", "gather", "gather", "max", "max", "auc", "compute"], 16, 0),
]


@pytest.mark.heavy
@pytest.mark.parametrize(("seed", "size", "calls", "depth", "where"), TWO_GATHERS)
def test_a_rank_that_falls_behind_before_two_gathers(mpirun, seed, size, calls, depth, where):
    plan = Schedule(
        seed, size, calls, [None] * len(calls), "raise", "raise", 2, 1, depth, MODULES[where], "go on"
    )
    verdict = judge(plan, mpirun.command)
    assert verdict.outcome in (CAUGHT, ENDED), verdict.detail
