"""Which columns could be the score or the label, by their names and their first cells."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from .classes import is_missing
from .numbers import NUMBER

#: Gives the first cells of a column, by its index.
Sample = Callable[[int], list[str]]


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PROBABILITY = _vocabulary("prob probs proba probas probability probabilities pctr pcvr yprob confidence")
_LOGIT = _vocabulary("logit logits")
_SCORE = _vocabulary("score scores yscore")
#: These name a model's own call as often as its score.
_CALL = _vocabulary("pred preds predict predicted prediction predictions ypred yhat hat forecast")
_TRUTH = _vocabulary("true truth groundtruth ytrue actual actuals observed obs gold gt")
_LABEL = _vocabulary("label labels")
#: These mean the label only alone or with a word of `_AROUND`: `is_click` does, and `target_country` does not.
_OUTCOME = _vocabulary("target targets class outcome click clicked y relevance relevant rel grade")
_AROUND = _vocabulary("is has was test val valid value real binary")
#: With one of these, a name is about the score or the label: `prediction_time`, `label_source`.
_ABOUT = _vocabulary(
    "at time timestamp ts date source name count weight rank version type threshold error std lower upper"
)
_RESULT = _vocabulary(
    "loss logloss nll error err residual residuals resid correct incorrect wrong mae mse ape"
)
_OF_RESULT = _vocabulary("is was abs absolute squared sq log pct percent percentage relative rel row sample")
_ID = _vocabulary("id ids idx index key uid uuid guid qid docid")


def words(name: str) -> list[str]:
    """Cut `.pred_No`, `rawPrediction` or `p1` into lower-case words."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|(?:(?<![^\W_])-)?\d+", spaced.casefold())


def flag_of(name: str) -> str | None:
    """Give "score" or "label", if that is what the name suggests."""
    found = set(words(name))
    if len(found) > 4 or found & _ABOUT or re.search(r"[,;|\t\x01]", name):
        return None
    if found & _ID and not found & _LABEL:
        return None
    if found & (_PROBABILITY | _LOGIT | _CALL) or found == {"p"} or (found & _SCORE and not found & _TRUTH):
        return "score"
    if found & _SCORE and words(name)[0] not in _TRUTH:  # As in `score_true`.
        return "score"
    if found & (_TRUTH | _LABEL) or (found & _OUTCOME and found <= _OUTCOME | _AROUND):
        return "label"
    return None


def is_call(name: str) -> bool:
    found = set(words(name))
    return bool(found & _CALL) and not found & (_PROBABILITY | _LOGIT | _SCORE | _ABOUT)


def is_probability(name: str) -> bool:
    return not _PROBABILITY.isdisjoint(words(name))


def is_result(name: str) -> bool:
    """`abs_error` and `is_correct` say how the model did on the row, and `error_code` does not."""
    found = set(words(name))
    return bool(found & _RESULT) and found <= _RESULT | _OF_RESULT


def is_id(name: str) -> bool:
    return bool(_ID.intersection(words(name)[-1:]))


def is_named_after(name: str, label: str, may_be_a_model: bool = False) -> bool:
    """Whether a column of scores is that of one class, as `No`, `.pred_No` and `prob_no` are."""
    own, wanted = words(name), words(label)
    if not wanted or own == wanted:
        return name.strip().casefold() == label.casefold() or bool(wanted)
    if may_be_a_model and wanted[-1].isdecimal():
        return False
    around = _PROBABILITY | _LOGIT | _SCORE | _CALL | _LABEL | {"p", "pr", "class", "y", "of"}
    ends = [own[: -len(wanted)]] * (own[-len(wanted) :] == wanted)
    ends += [own[len(wanted) :]] * (own[: len(wanted)] == wanted)
    return any(around.issuperset(rest) for rest in ends)


def _numbers(cell: str) -> list[float]:
    """Give the number that a cell holds, or those of its list."""
    if cell.startswith("["):
        return [*map(float, re.findall(NUMBER, re.sub(r"np\.float\d+", "", cell)))]
    cell = {"true": "1", "false": "0"}.get(cell.casefold(), cell.replace(",", "."))
    return [float(cell)] if re.fullmatch(NUMBER, cell) else []


def could_hold(flag: str, name: str, cells: Sequence[str], task: str, from_logits: bool) -> bool:
    """A few bad cells never rule a column out, or a rival would be read in its place."""
    cells = [cell.strip() for cell in cells if not is_missing(cell.strip())]
    numbers = [_numbers(cell) for cell in cells]

    def mostly(is_fit: Callable[[list[float]], bool]) -> bool:
        return 2 * sum(bool(each) and is_fit(each) for each in numbers) >= len(cells)

    if task not in ("binary", "multiclass"):
        return mostly(bool)
    if flag == "label":
        has_fractions = any(number % 1 for each in numbers for number in each)
        return not has_fractions and (task == "multiclass" or len(set(cells)) <= 10)
    if set(words(name)) & (_PROBABILITY if from_logits else _LOGIT):
        return False
    if task == "multiclass" and not mostly(lambda each: len(each) > 1):
        return False
    if cells and is_call(name) and all(each in ([0], [1]) for each in numbers):
        return False
    return mostly(lambda each: from_logits or 0 <= min(each) <= max(each) <= 1)


def of_positive(names: Sequence[str], positive: str) -> int | None:
    """Give the place of the positive class's column, among one for each class such as `prob_no` and `prob_yes`."""
    places = [place for place, name in enumerate(names) if is_named_after(name, positive)]
    if len(places) != 1 or (positive.isdecimal() and not is_probability(names[places[0]])):
        return None  # `score_0` and `score_1` may be two models.
    start = words(names[places[0]])[: -len(words(positive))]
    are_classes = start and all(words(name)[: len(start)] == start != words(name) for name in names)
    is_pair = len(names) == 2 and (not positive.isdecimal() or is_named_after(names[1 - places[0]], "0"))
    return places[0] if are_classes and is_pair else None


def are_shares(columns: Sequence[list[str]]) -> bool:
    """Whether the first cells of these columns sum to 1 in most rows, as the probabilities of classes do."""
    sums = [
        sum(number for cell in row for number in _numbers(cell.strip()))
        for row in zip(*columns, strict=False)
    ]
    return 2 * sum(abs(each - 1) <= 0.05 for each in sums) > len(sums)


def likeliest(flag: str, names: Sequence[str], positive: str | None) -> str:
    """Give the one of several columns to suggest."""
    if flag == "label":
        return max(names, key=lambda name: bool(_TRUTH.intersection(words(name))))
    return max(names, key=lambda name: (is_named_after(name, positive or "1"), is_probability(name)))
