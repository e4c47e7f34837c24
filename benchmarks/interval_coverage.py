"""How often the 95% intervals hold the true figure, and how often the paired test calls equals different.

The detectors are synthetic. The true figures are those of 200,000 sites. docs/metrics.md quotes the tables.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.speed.timing import table
from yaop.geometry.box_math import area, intersection
from yaop.metrics.area_figures import AreaGains
from yaop.metrics.bootstrap import RESAMPLES, intervals
from yaop.metrics.coco_figures import coco_result
from yaop.metrics.paired import paired_difference, shares
from yaop.metrics.ranking import Ranking, rank
from yaop.metrics.resampling import Resampler
from yaop.metrics.verdicts import judge
from yaop.records.boxes import Boxes

SHOWN = ("precision", "recall", "f1", "ap@0.5", "ap@0.7", "ap@0.9", "ap_mean", "coco_ap")
SHOWN_FOR_AREA = ("area_iou", "area_precision", "area_recall", "area_f1")


@dataclass(frozen=True)
class Setting:
    """Sites with one or two landslides, whose difficulty all of their views and all detectors share."""

    sites: int
    skill: float
    views: int = 1
    classes: int = 1
    size_spread: float | None = None
    """The standard deviation of the logarithm of the landslides' areas, if area figures are wanted."""

    @property
    def shown(self) -> tuple[str, ...]:
        """The figures that are measured."""
        return SHOWN if self.size_spread is None else SHOWN_FOR_AREA


def covered(ranking: Ranking, true_px: np.ndarray, found: np.ndarray, stray_px: np.ndarray) -> AreaGains:
    """The pixels of shapes that overlap as the boxes do. The boxes start with one for each label that is `found`."""
    near, boxes = ranking.labels.xyxy[found], ranking.boxes.xyxy[: found.sum()]
    tp, whole = (size / area(near) * true_px[found] for size in (intersection(boxes, near), area(boxes)))
    gains = np.array([np.r_[tp, 0 * stray_px], np.r_[whole - tp, stray_px]])
    order = np.argsort(-ranking.boxes.score)
    by_image = np.bincount(ranking.label_image, true_px)
    return AreaGains(ranking.boxes.score[order], ranking.box_image[order], *gains[:, order], by_image)


def simulate(setting: Setting, rng: np.random.Generator) -> list[Resampler]:
    """Two equally good detectors on one fresh test set."""
    site = np.repeat(np.arange(setting.sites), setting.views)
    ease = setting.skill + rng.normal(0, 1, setting.sites)[site]
    twice = (rng.random(setting.sites) < 0.25)[site]
    image = np.concatenate([np.arange(len(site)), np.flatnonzero(twice)])
    corners = np.array([0.0, 0, 100, 100]) + 200 * (np.arange(len(image)) >= len(site))[:, None]
    category = rng.integers(0, setting.classes, setting.sites)[site]
    labels, resamplers = Boxes.of(corners, image_id=image, category_id=category[image]), []
    spread = setting.size_spread
    true_px = None if spread is None else rng.lognormal(8, spread, setting.sites)[site][image]
    for _ in range(2):
        logit = ease[image] + rng.normal(0, 0.7, len(image))
        jitter = rng.normal(0, 1, corners.shape) * (3 + 7 / (1 + np.exp(logit)))[:, None]
        near = Boxes.of(corners + jitter, image_id=image, score=1 / (1 + np.exp(-logit)))[logit > -1.5]
        stray = np.repeat(np.arange(len(site)), rng.poisson(np.exp(-0.3 * ease)))
        score = 1 / (1 + np.exp(-rng.normal(-1, 1.2, len(stray))))
        far = Boxes.of(np.tile([500.0, 500, 600, 600], (len(stray), 1)), image_id=stray, score=score)
        boxes = Boxes.join([near, far])
        boxes.category_id[:] = category[boxes.image_id]
        ranking = rank(labels, boxes, np.arange(len(site)), np.arange(setting.classes))
        gains = (
            None if spread is None else covered(ranking, true_px, logit > -1.5, rng.lognormal(7.5, spread, len(stray)))
        )
        resamplers.append(Resampler(ranking, judge(ranking), coco_result(ranking), 0.5, site, gains))
    return resamplers


def measure(setting: Setting, trials: int, population: int = 200_000, seed: int = 0) -> dict[str, dict[str, float]]:
    """Return each figure's coverage and width, a plain bootstrap's coverage, and the paired test's false rate."""
    rng, units = np.random.default_rng(seed), setting.sites
    true = simulate(replace(setting, sites=population), rng)[0].exact
    tally = {kind: dict.fromkeys(setting.shown, 0.0) for kind in ("ours", "width", "plain", "false")}
    for trial in range(trials):
        first, second = simulate(setting, rng)
        ours = intervals(first, units, seed=trial)
        plain = first.figures(
            rng.multinomial(units, np.full(units, 1 / units), RESAMPLES).T.astype(np.uint8, order="C")
        )
        paired = shares(first, units, trial), shares(second, units, trial)
        for name in setting.shown:
            low, high = np.quantile(plain[name], [0.025, 0.975])
            tally["plain"][name] += low <= true[name] <= high
            tally["ours"][name] += ours[name][0] <= true[name] <= ours[name][1]
            tally["width"][name] += ours[name][1] - ours[name][0]
            tally["false"][name] += paired_difference(paired[0][name], paired[1][name]).significant
    means = {kind: {name: total / trials for name, total in totals.items()} for kind, totals in tally.items()}
    return means | {"true": true}


def main() -> None:
    """Run every setting."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--area", action="store_true", help="measure the area figures of outlines")
    arguments = parser.parse_args()
    settings = [Setting(18, 0), Setting(18, 1.5), Setting(18, 2.5), Setting(18, 1.5, views=8)]
    settings += [Setting(143, 0), Setting(143, 1.5), Setting(143, 0, classes=5), Setting(143, 0, classes=20)]
    if arguments.area:
        settings = [Setting(sites, skill, size_spread=1.5) for sites in (18, 143) for skill in (0, 1.5)]
    results = {setting: measure(setting, arguments.trials) for setting in settings}
    for title, kind in [
        ("Coverage", "ours"),
        ("Coverage of the plain percentile bootstrap", "plain"),
        ("Mean width", "width"),
        ("Equal detectors called different", "false"),
    ]:
        rows = [
            [f"{setting.sites} × {setting.views} × {setting.classes}", f"{result['true']['f1']:.2f}"]
            + [f"{result[kind][name]:.3f}" for name in setting.shown]
            for setting, result in results.items()
        ]
        print(f"{title}\n\n{table(['Sites × views × classes', 'True F1', *settings[0].shown], rows)}\n")


if __name__ == "__main__":
    main()
