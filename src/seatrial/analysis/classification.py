"""Score a classifier's labels: precision, recall and F1 of each label that some case expects."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from seatrial.analysis.metrics import MACRO_F1, Means, split_metric
from seatrial.core.score import Result
from seatrial.core.summary import Classification, ClassSummary

Labels = tuple[str, str]


class _Confusion:
    def __init__(self, weights: Mapping[Labels, float]) -> None:
        self.right: dict[str, float] = defaultdict(float)
        self.expected: dict[str, float] = defaultdict(float)
        self.given: dict[str, float] = defaultdict(float)
        for (expected, given), weight in weights.items():
            self.right[expected] += weight * (expected == given)
            self.expected[expected] += weight
            self.given[given] += weight
        self.classes = sorted(self.expected)

    def fraction(self, kind: str, label: str) -> tuple[float, float]:
        return _fraction(kind, self.right[label], self.expected[label], self.given[label])

    def value(self, kind: str, label: str) -> float | None:
        above, below = self.fraction(kind, label)
        return above / below if below else None


def _fraction(kind: str, right: float, expected: float, given: float) -> tuple[float, float]:
    if kind == "f1":
        return 2 * right, expected + given
    return right, given if kind == "precision" else expected


def classify(results: Sequence[Result]) -> Classification | None:
    counts = Counter([each.label for each in results if each.label])
    if not counts:
        return None
    found = _Confusion(counts)
    classes = {
        label: ClassSummary(
            support=round(found.expected[label]),
            precision=found.value("precision", label),
            recall=found.value("recall", label),
            f1=found.value("f1", label) or 0.0,
        )
        for label in found.classes
    }
    confusion: dict[str, dict[str, int]] = {}
    for (expected, given), count in sorted(counts.items()):
        confusion.setdefault(expected, {})[given] = count
    return Classification(
        trials=counts.total(),
        accuracy=sum(found.right.values()) / counts.total(),
        macro_f1=sum(each.f1 for each in classes.values()) / len(classes),
        classes=classes,
        confusion=confusion,
    )


def linearise(results: Sequence[Result], metric: str) -> tuple[Means, float]:
    """Return a ratio such as F1 as one value a case, and the most that one wrong answer moves such a value."""
    values, limit = label_values(results, metric)
    by_case = defaultdict(list)
    for each in results:
        if each.label and values:
            by_case[each.case].append(values[each.label])
    return {case: sum(each) / len(each) for case, each in by_case.items()}, limit


def label_values(results: Sequence[Result], metric: str) -> tuple[dict[Labels, float], float]:
    """Return a value for each pair of expected and given labels, and the most that a wrong answer moves one.

    Over the cases, the values average to the ratio and vary as it does (the delta method), so they can be paired.
    """
    labelled = [(each.case, each.label) for each in results if each.label]
    repeats = Counter([case for case, _ in labelled])
    weights: dict[Labels, float] = defaultdict(float)
    for case, labels in labelled:
        weights[labels] += 1 / repeats[case]
    found = _Confusion(weights)
    kind, only = ("f1", None) if metric == MACRO_F1 else split_metric(metric)
    fractions = {label: found.fraction(kind, label) for label in found.classes if only in (None, label)}
    if not fractions or not all(below for _, below in fractions.values()):
        return {}, 1.0
    scale = len(repeats) / len(fractions)

    def pull(labels: Labels, label: str) -> float:
        expected, given = (each == label for each in labels)
        own_above, own_below = _fraction(kind, expected and given, expected, given)
        above, below = fractions[label]
        return scale * (own_above - own_below * above / below) / below

    pulls = {labels: sum(pull(labels, each) for each in {*labels} if each in fractions) for labels in weights}
    ratio = sum(above / below for above, below in fractions.values()) / len(fractions)
    values = {labels: ratio + each for labels, each in pulls.items()}
    step = sum(1 / below for _, below in fractions.values()) / len(fractions)
    return values, scale * step * (2 if kind == "f1" else 1)
