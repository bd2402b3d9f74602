"""`eval` of a run and its judgements, beside trec_eval."""

import json
import random

import numpy as np
import pytest

from fleetmetrics._cli.main import main

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore:.*queries")]
NAMES = {"map": "map", "mrr": "recip_rank"} | {
    f"{ours}_{k}": f"{theirs}_{k}"
    for ours, theirs in {"ndcg": "ndcg_cut", "precision": "P", "recall": "recall", "hit": "success"}.items()
    for k in (1, 5, 10)
}


@pytest.mark.parametrize("min_grade", [1, 2])
@pytest.mark.parametrize("seed", range(10))
def test_random_runs(tmp_path, capsys, seed, min_grade):
    pytrec_eval = pytest.importorskip("pytrec_eval")

    rng, items = random.Random(seed), [f"d{number}" for number in range(30)]
    grades = [-2, -1, 0, 0, 1, 1, 2, 3]
    truth = {
        f"q{q}": {d: rng.choice(grades) for d in rng.sample(items, rng.randint(1, 20))} for q in range(40)
    }
    # Five judged queries have no results, and five others no judgements. No scores tie.
    run = {
        f"q{q}": {d: float(s) for s, d in enumerate(rng.sample(items, rng.randint(1, 25)))}
        for q in range(5, 45)
    }
    lines = [f"{q} Q0 {d} 0 {score} name\n" for q, scores in run.items() for d, score in scores.items()]
    (tmp_path / "run").write_text("".join(rng.sample(lines, len(lines))))
    (tmp_path / "qrels").write_text("".join(f"{q} 0 {d} {g}\n" for q in truth for d, g in truth[q].items()))

    flags = [
        "--labels",
        str(tmp_path / "qrels"),
        "--k",
        "1,5,10",
        "--min-grade",
        str(min_grade),
        "--format",
        "json",
    ]
    assert main(["eval", str(tmp_path / "run"), *flags]) == 0
    figures = json.loads(capsys.readouterr().out)

    truth = {q: own for q, own in truth.items() if max(own.values()) >= min_grade}
    measures = {"map", "recip_rank", *(f"{name}.1,5,10" for name in ("ndcg_cut", "P", "recall", "success"))}
    theirs = pytrec_eval.RelevanceEvaluator(truth, measures, relevance_level=min_grade).evaluate(run)
    for ours, name in NAMES.items():  # With -c, a query with no results counts as 0.
        assert figures[ours] == pytest.approx(np.mean([theirs.get(q, {name: 0})[name] for q in truth])), ours
