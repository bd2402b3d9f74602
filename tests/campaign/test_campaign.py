import pytest

from .__main__ import campaign
from .judge import BROKEN, ENDED, GOOD, RECOVERED, WRONG, play
from .schedule import schedule


@pytest.mark.heavy
def test_100_random_schedules(mpirun):
    verdicts = list(campaign(map(schedule, range(100)), mpirun.command, jobs=4))
    bad = [
        f"seed {each.plan.seed}: {each.outcome}: {each.detail}"
        for each in verdicts
        if each.outcome not in GOOD
    ]
    assert not bad, "\n".join(bad)
    assert {each.outcome for each in verdicts} >= {ENDED, RECOVERED}
    assert sum(each.is_inside for each in verdicts) > 30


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
