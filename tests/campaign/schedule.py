"""What the job of each seed does. The ranks and the judge both read it from here."""

import random
from typing import NamedTuple

import numpy as np

#: Each has a layout of its own at each position, since a rank that skips a call pairs with one that looks alike.
COLLECTIVES = ["sum", "max", "min", "auc", "gather", "compute", "reset", "merged", "resume"]
COLLECTIVES += ["async reset", "async beside max"]
RESETS = ("reset", "async reset")
#: These look alike wherever they stand, so a schedule has one of each at most.
ONCE = ["barrier", "acc"]
LOCAL = ["dump", "checkpoint"]
#: A fault's point is counted in all of the package, or only where the ranks meet.
MODULES = [("fleetmetrics",), ("fleetmetrics._transport", "fleetmetrics._jobs", "fleetmetrics._launch")]
#: About how many points each call has in those modules, so that faults reach its end too.
LENGTHS = {
    "init": (160, 150),
    "gather": (120, 110),
    "barrier": (40, 40),
    "compute": (1000, 230),
    "reset": (1050, 230),
    "async reset": (260, 50),
    "async beside max": (230, 80),
    "merged": (700, 170),
    "resume": (950, 280),
    "dump": (380, 40),
    "checkpoint": (430, 50),
}

FAULTS = {
    "raise": ["raise"],
    "exit": ["sys.exit(0)", "sys.exit(3)", "os._exit(1)"],
    "signal": ["SIGKILL", "SIGTERM", "SIGINT", "handler dumps", "handler calls"],
    "bad input": ["bad input"],
    "another call": ["another call"],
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


def schedule(seed):
    rng = random.Random(seed)
    size = rng.randint(2, 4)
    calls = rng.choices(COLLECTIVES + LOCAL, k=rng.randint(4, 10)) + rng.sample(ONCE, rng.randint(0, 2))
    rng.shuffle(calls)
    calls = ["init", *calls, "compute"]
    late = [rng.randrange(size) if rng.random() < 0.4 else None for _ in calls]
    kind = rng.choices(list(FAULTS), [3, 2, 5, 1, 1])[0]
    fault = rng.choice(FAULTS[kind])
    places = [
        at
        for at, call in enumerate(calls)
        # docs/failing-ranks.md lists a clean exit before the ranks have joined among its limits.
        if not (call == "init" and (kind == "exit" or fault in REPLACE_THE_CALL))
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
    """The rows that a rank adds before a call: whole values, scores with ties, labels and keys. Perhaps none."""
    rng = np.random.default_rng([seed, at, rank])
    n = rng.integers(0, 30)
    return rng.integers(1, 1000, n), rng.integers(0, 20, n) / 20, rng.integers(0, 2, n), rng.integers(0, 3, n)


def numbers(seed, at, rank):
    """A rank's two arrays for a call that takes arrays. Their length shows the position."""
    return np.random.default_rng([seed, at, rank, 1]).integers(1, 1000, (2, at + 2))
