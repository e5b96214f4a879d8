"""What a report says of how well each run did."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from . import plots
from .digests import Array
from .files import Run, StoredFile
from .markup import Markup, picture, table, tag

TITLES = {
    "loss": "loss",
    "perplexity": "perplexity",
    "accuracy": "accuracy",
    "macro_f1": "F1",
    "mean_iou": "IoU",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
}
LOWER_IS_BETTER = ("loss", "perplexity", "mae", "rmse")
MOST_CLASSES_IN_A_TABLE = 20


@dataclass(frozen=True)
class Outcome:
    """A run with its open files. A live run may have no checkpoint yet."""

    label: str
    run: Run
    metrics: dict[str, Array]
    newest: StoredFile | None
    best: StoredFile | None

    @property
    def monitor(self) -> str:
        return str(self.newest.job["train"].get("monitor", "loss")) if self.newest else "loss"

    def best_row(self) -> int | None:
        """The row of the metrics with the best validation score."""
        values = self.metrics.get(f"validation_{self.monitor}", np.array([]))
        if np.isnan(values).all():
            return None
        return int(np.nanargmin(values if self.monitor in LOWER_IS_BETTER else -values))

    def tested(self) -> list[StoredFile]:
        """The checkpoints whose test scores are shown: the best, if it was tested at its own step,
        and then the newest, if its scores are of another step."""
        best, newest = (
            file.scores().get("step") if file else None for file in (self.best, self.newest)
        )
        files = [self.best] if self.best and best == self.best.step else []
        if self.newest and newest is not None and not (files and newest == best):
            files.append(self.newest)
        return files

    def name_step(self, step: Array) -> str:
        files = {"the best": self.best, "the last": self.newest}
        roles = " and ".join(role for role, file in files.items() if file and file.step == step)
        return f"step {int(step):,}" + (f" ({roles})" if roles else "")

    def describe_test_scores(self) -> str:
        found = (file.scores() for file in self.tested())
        return "; ".join(f"{self.name_step(s['step'])}: {describe_scores(s)}" for s in found) or "-"

    def describe_best(self) -> str:
        if (row := self.best_row()) is None:
            return "-"
        epoch, step, score = (
            self.metrics[key][row] for key in ("epoch", "step", f"validation_{self.monitor}")
        )
        return f"{epoch:,.0f} (step {step:,.0f}), validation {self.monitor} {score:.6g}"


def describe_scores(scores: dict[str, Array]) -> str:
    shown = (
        f"{title} {scores[name]:{'.2%' if name == 'accuracy' else '#.6g'}}"
        for name, title in TITLES.items()
        if name in scores
    )
    return ", ".join(shown) or "-"


def confusion_table(scores: dict[str, Array], classes: list[str]) -> Markup:
    counts = scores["confusion"]
    if len(counts) > MOST_CLASSES_IN_A_TABLE:
        return picture(plots.confusion(counts), "the confusion matrix")
    names = [*classes, *map(str, range(len(classes), len(counts)))][: len(counts)]
    each_class = {
        name: title
        for name, title in [
            ("precision", "Precision"),
            ("recall", "Recall"),
            ("f1", "F1"),
            ("iou", "IoU"),
        ]
        if name in scores
    }

    def cell(truth: int, predicted: int) -> Markup:
        count = counts[truth, predicted]
        colour = "59, 110, 165" if truth == predicted else "214, 96, 39"
        depth = 0.12 + 0.4 * count / counts[truth].sum() if count else 0
        return tag(
            "div", f"{count:,}", class_="count", style=f"background: rgba({colour}, {depth:.2f})"
        )

    rows = (
        [
            name,
            *(cell(i, j) for j in range(len(names))),
            *(f"{scores[key][i]:.4f}" for key in each_class),
        ]
        for i, name in enumerate(names)
    )
    return tag(
        "div", table(["True \\ predicted", *names, *each_class.values()], rows), class_="confusion"
    )


def score_cards(outcome: Outcome, prefix: str) -> Iterator[Markup]:
    validation = [outcome.best or outcome.newest]
    for data, files in (("validation", validation), ("test", outcome.tested())):
        for file in files:
            if file is None or not (scores := file.scores(data)):
                continue
            parts = [
                tag("h3", f"{prefix}{data.title()} data at {outcome.name_step(scores['step'])}"),
                tag("p", describe_scores(scores)),
            ]
            if "confusion" in scores:
                parts.append(confusion_table(scores, file.names("classes")))
            yield tag("section", *parts)
