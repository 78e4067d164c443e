"""What is planted: the response to each event, in per cent of the signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mathsnlp_bids.dataset.rois import MATHS_REGIONS
from mathsnlp_bids.simulate import brain as anatomy
from mathsnlp_bids.simulate.brain import Brain

FORMAT_VERSION = 1
DECOY_REGION = "R IPS"
SENTENCE_SD = 0.15
DECOY_REGION_SENTENCE_SD = 0.45
PARTICIPANT_GAIN_SD = 0.15
PARTICIPANT_SD = 0.06
SENTENCE_PERIODS = ("listening", "reflection")

_VARIABILITY_FWHM_MM = 14.0


@dataclass(frozen=True)
class Effect:
    """A response during one period. `of` is "all", "meaningful maths" or "surprisal_max"."""

    period: str
    of: str
    regions: tuple[str, ...]
    size: float
    group: str = "all"

    def amounts(self, table: pd.DataFrame) -> np.ndarray:
        """How much of the effect each sentence of the table has."""
        if self.of == "all":
            return np.ones(len(table))
        if self.of == "meaningful maths":
            return ((table["domain"] == "maths") & (table["truth"] != "meaningless")).to_numpy(
                float
            )
        values = table[self.of].astype(float)
        return ((values - values.mean()) / values.std()).fillna(0).to_numpy()


def planted_effects(null: bool) -> list[Effect]:
    speech = (*anatomy.AUDITORY_REGIONS, *anatomy.LANGUAGE_REGIONS)
    of_the_task = [
        Effect("listening", "all", speech, 1.2),
        Effect("alert", "all", tuple(anatomy.AUDITORY_REGIONS), 1.0),
        Effect("response", "all", tuple(anatomy.MOTOR_REGIONS), 3.0),
    ]
    of_the_sentences = [
        Effect("listening", "surprisal_max", speech, 0.25),
        Effect("listening", "meaningful maths", tuple(MATHS_REGIONS), 1.0, "mathematician"),
        Effect("reflection", "meaningful maths", tuple(MATHS_REGIONS), 1.3, "mathematician"),
    ]
    return of_the_task if null else of_the_task + of_the_sentences


def chance_effects(brain: Brain, sentences: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """For each period, (sentences, voxels): what is peculiar to a sentence, alike for everyone."""
    chance = {
        period: SENTENCE_SD * brain.random_maps(rng, sentences, _VARIABILITY_FWHM_MM)
        for period in SENTENCE_PERIODS
    }
    extra = rng.standard_normal(sentences, dtype=np.float32)
    chance["listening"] += np.outer(DECOY_REGION_SENTENCE_SD * extra, brain.region(DECOY_REGION))
    return chance


def participant_maps(
    brain: Brain, effects: list[Effect], group: str, rng: np.random.Generator
) -> np.ndarray:
    """(effects, voxels): one participant's own version of each effect."""
    maps = PARTICIPANT_SD * brain.random_maps(rng, len(effects), _VARIABILITY_FWHM_MM)
    for own, effect in zip(maps, effects, strict=True):
        if effect.group in ("all", group):
            for name in effect.regions:
                own += effect.size * rng.normal(1, PARTICIPANT_GAIN_SD) * brain.region(name)
    return maps


def describe_effects(effects: list[Effect]) -> dict[str, Any]:
    return {
        "FormatVersion": FORMAT_VERSION,
        "Description": "The effects planted in this synthetic study. Each is whole within "
        f"{anatomy.CORE_MM:g} mm of a region's centre and fades to nothing at "
        f"{anatomy.EDGE_MM:g} mm.",
        "Units": "per cent signal change; for a feature, per standard deviation over the table",
        "Effects": [
            {
                "Period": effect.period,
                "Of": effect.of,
                "Group": effect.group,
                "Size": effect.size,
                "Regions": effect.regions,
            }
            for effect in effects
        ],
        "SentenceSD": SENTENCE_SD,
        "ParticipantSD": PARTICIPANT_SD,
        "ParticipantGainSD": PARTICIPANT_GAIN_SD,
        "Decoy": {
            "Column": "decoy",
            "Region": DECOY_REGION,
            "Period": "listening",
            "Size": 0,
            "AddedSentenceSD": DECOY_REGION_SENTENCE_SD,
            "Description": "No effect. Built to resemble the meaningful sentences' chance effects.",
        },
        "Regions": anatomy.REGIONS,
    }
