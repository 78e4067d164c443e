"""False positives and power of the crossed test, and its agreement with a mixed model."""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.crossed_studies import (
    Scenario,
    balanced_mixed_model,
    mixed_model,
    significant,
    simulate,
)

SENTENCE_SDS = (0, 0.2, 0.33, 0.5)
TWO_GROUPS = Scenario(participants=30, groups=2)
SCENARIOS = {
    "Plain": Scenario(),
    "Slopes vary between participants (SD 0.2)": Scenario(slope_sd=0.2),
    "The feature differs between conditions that differ in response": Scenario(conditions=True),
    "20% of trials missing": Scenario(heard=0.8),
    "All three": Scenario(slope_sd=0.2, conditions=True, heard=0.8),
    "Each participant has a third of 216 sentences": Scenario(sentences=216, heard=1 / 3),
    "Each sentence twice": Scenario(repeats=2),
    "With a covariate": Scenario(covariate=True),
    "A difference of conditions": Scenario(conditions=True, contrast="conditions"),
    "The same, with 6 sentences a condition": Scenario(
        sentences=12, conditions=True, contrast="conditions"
    ),
    "Two groups of 15 that share the sentences' effects": TWO_GROUPS,
    "Two groups with their own too (SD 0.3), a covariate, 20% missing": replace(
        TWO_GROUPS, group_sentence_sd=0.3, covariate=True, heard=0.8
    ),
}
DESIGNS, STUDIES_A_DESIGN = 10, 1000
FITS_A_ROW = 10


def false_positives(rng: np.random.Generator) -> None:
    print("| Crossed (usual), % | " + " | ".join(f"SD {sd}" for sd in SENTENCE_SDS) + " |")
    for name, scenario in SCENARIOS.items():
        cells = []
        for sd in SENTENCE_SDS:
            scenario = replace(scenario, sentence_sd=sd)
            made = (simulate(scenario, STUDIES_A_DESIGN, rng) for _ in range(DESIGNS))
            found = [(significant(s.crossed()), significant(s.usual())) for s in made]
            cells.append("{:.1f} ({:.1f})".format(*100 * np.mean(found, axis=(0, 2))))
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def power(rng: np.random.Generator) -> None:
    print("| Sentence SD | Slope SD | Effect | Crossed, % | Mixed model, % |")
    for slope_sd in (0, 0.2):
        for sd in SENTENCE_SDS:
            # Effects of 2 and 3 standard errors, where power is most sensitive to the test.
            error = np.sqrt((1 / 15 + sd**2) / 71 + slope_sd**2 / 15)
            for effect in (0, 2 * error, 3 * error):
                scenario = Scenario(sentence_sd=sd, slope_sd=slope_sd, effect=effect)
                studies = simulate(scenario, DESIGNS * STUDIES_A_DESIGN, rng)
                slopes, errors = balanced_mixed_model(studies)
                ours, theirs = significant(studies.crossed()), np.abs(slopes / errors) > 1.96
                print(
                    f"| {sd} | {slope_sd} | {effect:.3f} | {100 * ours.mean():.1f} "
                    f"| {100 * theirs.mean():.1f} |"
                )


def agreement(rng: np.random.Generator) -> None:
    print("| Sentence SD | Slope SD | Missing | Error's difference, % | Estimate's, in errors |")
    for sd, slope_sd, heard in ((0, 0, 1), (0.33, 0.2, 1), (0.2, 0, 0.8), (0.5, 0.2, 0.8)):
        scenario = Scenario(sentence_sd=sd, slope_sd=slope_sd, heard=heard, effect=0.1)
        studies = simulate(scenario, FITS_A_ROW, rng)
        slopes, errors = np.transpose([mixed_model(studies, i) for i in range(FITS_A_ROW)])
        ours = studies.crossed()
        gaps = 100 * np.abs(np.sqrt(ours.variance) / errors - 1)
        shifts = np.abs(ours.effect - slopes) / errors
        print(
            f"| {sd} | {slope_sd} | {1 - heard:.0%} | {np.median(gaps):.1f} ({gaps.max():.1f}) "
            f"| {np.median(shifts):.2f} ({shifts.max():.2f}) |",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (false_positives, power, agreement)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part](np.random.default_rng(0))
