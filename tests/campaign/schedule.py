"""What the job of each seed does. The ranks and the judge both read it from here."""

import random
from typing import NamedTuple

import numpy as np

#: Each has a layout of its own at each position, since a rank that skips a call pairs with one that looks alike.
COLLECTIVES = ["sum", "max", "min", "auc", "gather", "compute", "reset", "merged", "resume"]
COLLECTIVES += ["async reset", "async beside max", "record", "record reset"]
RECORDS = ("record", "record reset")
RESETS = ("reset", "async reset", "record reset")
#: These look alike wherever they stand, so a schedule has one of each at most.
ONCE = ["barrier", "acc"]
LOCAL = ["dump", "checkpoint"]
#: A fault's point is counted in all of the package, or only where the ranks meet.
MODULES = [("fleetmetrics",), ("fleetmetrics._transport", "fleetmetrics._jobs", "fleetmetrics._launch")]
#: About how many points each call has in those modules, so that faults reach its end too.
LENGTHS = {
    "init": (235, 170),
    "gather": (130, 105),
    "barrier": (55, 35),
    "compute": (1080, 275),
    "reset": (1130, 295),
    "async reset": (285, 50),
    "async beside max": (315, 95),
    "record": (800, 85),
    "record reset": (800, 90),
    "merged": (1480, 265),
    "resume": (1500, 325),
    "dump": (490, 45),
    "checkpoint": (600, 80),
}

FAULTS = {
    "raise": ["raise"],
    "exit": ["sys.exit(0)", "sys.exit(3)", "os._exit(1)"],
    "signal": ["SIGKILL", "SIGTERM", "SIGINT", "handler dumps", "handler calls"],
    "bad input": ["bad input"],
    "another call": ["another call"],
    "skip": ["skip"],
    "second job": ["second job"],
}
REPLACE_THE_CALL = ("bad input", "another call")


class Schedule(NamedTuple):
    seed: int
    size: int
    calls: list[str]
    #: For each call, the rank that comes 20 ms late, or None.
    late: list[int | None]
    kind: str
    fault: str
    victim: int
    #: The position of the call.
    at: int
    #: The fault comes at this point of a Countdown, or at the call's end. 0 is just before the call.
    depth: int
    modules: tuple[str, ...]
    #: What ranks do with an exception: "crash", "go on" to the next call, or "retry" once if it is their own.
    policy: str


#: A training job's batch has this many parts, however many ranks share them.
PARTS = 4


class Training(NamedTuple):
    seed: int
    size: int
    restart_size: int
    steps: int
    #: The steps between a job's records with reset, its other records, and its checkpoints.
    periods: list[int]
    kind: str
    fault: str
    victim: int
    #: The step and the call of the fault, and its point as in a Schedule.
    at: int
    call: str
    depth: int
    #: The folders that a second job uses too.
    shared: list[str]

    def calls(self, step):
        calls = zip(("record reset", "record", "checkpoint"), self.periods, strict=True)
        return [call for call, period in calls if step % period == 0 or step == self.steps]

    @property
    def survives(self):
        return self.fault == "second job" or (self.fault, self.call) == ("skip", "checkpoint")


def training(seed):
    rng = random.Random(seed)
    size, steps = rng.randint(2, 3), rng.randint(6, 12)
    periods = [rng.randint(1, 2), rng.randint(1, 3), rng.randint(1, 4)]
    kind = rng.choices(["raise", "exit", "signal", "skip", "second job"], [1, 1, 5, 2, 2])[0]
    fatal = {"exit": ["sys.exit(3)", "os._exit(1)"], "signal": ["SIGKILL"] * 3 + ["SIGTERM", "SIGINT"]}
    fault, shared = rng.choice(fatal.get(kind, [kind])), rng.choice([["run"], ["ckpt"], ["run", "ckpt"]])
    plan = Training(seed, size, rng.choice([1, 1, 2, 3]), steps, periods, kind, fault, 0, 0, "", 0, shared)
    places = [
        (step, call)
        for step in range(1, steps + 1)
        for call in plan.calls(step)
        # A second job comes once the first has written to both folders, and has some steps left to do.
        if fault != "second job" or (call == "checkpoint" and step >= max(periods[:2]))
        if (step, call) != (steps, "checkpoint") or fault not in ("skip", "second job")
    ]
    at, call = rng.choice(places)
    # A depth of 0 at a checkpoint comes between it and the record before, which may still be in flight.
    depth = rng.choice([0, rng.randint(1, LENGTHS[call][0])])
    return plan._replace(victim=rng.randrange(size), at=at, call=call, depth=depth)


def plan_of(seed):
    return training(seed) if seed % 3 == 2 else schedule(seed)


def schedule(seed):
    rng = random.Random(seed)
    size = rng.randint(2, 4)
    calls = rng.choices(COLLECTIVES + LOCAL, k=rng.randint(4, 10)) + rng.sample(ONCE, rng.randint(0, 2))
    rng.shuffle(calls)
    calls = ["init", *calls, "compute"]
    late = [rng.randrange(size) if rng.random() < 0.4 else None for _ in calls]
    kind = rng.choices(list(FAULTS), [3, 2, 5, 1, 1, 1, 0])[0]
    fault = rng.choice(FAULTS[kind])
    places = [
        at
        for at, call in enumerate(calls)
        # docs/failing-ranks.md lists a clean exit before the ranks have joined among its limits.
        if not (call == "init" and (kind in ("exit", "skip") or fault in REPLACE_THE_CALL))
        and not (fault in REPLACE_THE_CALL and call in (*LOCAL, "barrier", "async beside max"))
    ]
    at = rng.choices(places, [3 if calls[at] in RESETS else 1 for at in places])[0]
    where = rng.randrange(2)
    length = LENGTHS.get(calls[at], (80, 50))[where]
    depth = rng.choice([0, *[rng.randint(1, length)] * 6])
    depth = 0 if fault in REPLACE_THE_CALL else depth
    policy = rng.choice(["crash", "go on", "retry"])
    victim = rng.randrange(size)
    if fault.startswith("handler") and rng.random() < 0.5:  # A handler most often finds its rank waiting.
        late[at] = (victim + 1) % size
    return Schedule(seed, size, calls, late, kind, fault, victim, at, depth, MODULES[where], policy)


def rows(seed, at, rank):
    """The rows that a rank adds before a call: whole values, scores with ties, labels and keys. Perhaps none.

    No two ranks have as many, so none can be taken for another's replica.
    """
    rng = random.Random(f"rows {seed} {at} {rank}")  # numpy.random would cost each rank one more import.
    n = PARTS * rng.randrange(7) + (rank + at) % PARTS
    value, score, label, key = (np.array(rng.choices(range(top), k=n), int) for top in (999, 20, 2, 3))
    return value + 1, score / 20, label, key


def numbers(seed, at, rank):
    """A rank's two arrays for a call that takes arrays. Their length shows the position."""
    rng = random.Random(f"numbers {seed} {at} {rank}")
    return np.array([rng.choices(range(1, 1000), k=at + 2) for _ in range(2)])
