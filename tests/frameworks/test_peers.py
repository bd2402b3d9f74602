"""The figures that scikit-learn lacks equal those of trec_eval and of torchmetrics."""

import numpy as np
import pytest

import fleetmetrics as fm

pytestmark = pytest.mark.frameworks


def test_ranking_equals_trec_eval():
    trec, rng = pytest.importorskip("pytrec_eval"), np.random.default_rng(0)
    group, grade = rng.geometric(0.02, 3000), rng.choice([0, 0, 0, 0, 1, 2, 3], 3000)
    score = np.argsort(
        np.argsort(grade + 3 * rng.normal(size=3000))
    )  # It breaks ties by name, so there are none.
    truth, run = {}, {}
    for item, query in enumerate(map(str, group)):
        truth.setdefault(query, {})[str(item)] = int(grade[item])
        run.setdefault(query, {})[str(item)] = float(score[item])
    names = {"mrr": "recip_rank", "map": "map"}
    for ours, theirs in {"ndcg": "ndcg_cut", "precision": "P", "recall": "recall", "hit": "success"}.items():
        names.update({f"{ours}_{k}": f"{theirs}_{k}" for k in (1, 5, 10)})
    queries = trec.RelevanceEvaluator(truth, set(names.values())).evaluate(run).values()
    scored = [each for each in queries if each["recip_rank"]]
    expected = {ours: np.mean([each[theirs] for each in scored]) for ours, theirs in names.items()}
    expected.update(groups=len(scored), groups_skipped=len(queries) - len(scored))
    figures = fm.Ranking(k=(1, 5, 10))(score, grade, group=group)
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-12)


def test_perplexity_calibration_and_iou_equal_torchmetrics():
    peer, torch = pytest.importorskip("torchmetrics.functional"), pytest.importorskip("torch")
    torch.manual_seed(0)
    logits, label = 2 * torch.randn(6, 40, 5), torch.randint(5, (6, 40))
    label[:3], label[1:, 30:] = logits[:3].argmax(-1), -100
    options = {"task": "multiclass", "num_classes": 5, "ignore_index": -100}
    scope = fm.Scope(
        {
            "a": fm.Perplexity(class_axis=1, ignore_index=-100),
            "b": fm.Calibration(from_logits=True, class_axis=1, ignore_index=-100),
            "c": fm.Classification(5, class_axis=1, ignore_index=-100),
        }
    )
    scope.observe(pred=logits.movedim(-1, 1), label=label)
    flat = logits.reshape(-1, 5), label.reshape(-1)
    expected = {
        "a/perplexity": peer.text.perplexity(logits, label, ignore_index=-100),
        "b/ece": peer.calibration_error(*flat, **options),
        "b/mce": peer.calibration_error(*flat, norm="max", **options),
        "c/iou": peer.jaccard_index(*flat, **options),
    }
    assert scope.compute_local(only=list(expected)) == pytest.approx(
        {n: float(v) for n, v in expected.items()}, 1e-5
    )
