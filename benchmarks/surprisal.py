"""Surprisal in batches sorted by length, against a sentence-by-sentence loop.

python -m benchmarks.surprisal STIMULI.tsv... [--lm distilbert/distilgpt2]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from mathsnlp_bids.text.features import scoring
from mathsnlp_bids.text.features.models import LanguageModel, load_model
from mathsnlp_bids.text.features.stimuli import read_stimuli


def one_by_one(model: LanguageModel, sentences: list[str]) -> list[float]:
    """Each sentence's mean surprisal, as the model's own loss."""
    losses = []
    with torch.inference_mode():
        for sentence in sentences:
            ids = model.tokenizer(sentence, add_special_tokens=False)["input_ids"]
            ids = torch.tensor([[model.start_token, *ids]])
            losses.append(model.network(input_ids=ids, labels=ids).loss.item())
    return losses


def in_batches(model: LanguageModel, sentences: list[str]) -> list[float]:
    tokens = [scoring.tokenise(model, sentence) for sentence in sentences]
    return [values.mean() for values in scoring.surprisals(model, tokens)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stimuli", nargs="+", type=Path)
    parser.add_argument("--lm", default="distilbert/distilgpt2", help="a causal model")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    sentences = [text for path in arguments.stimuli for text in read_stimuli(path).sentences]
    model, seconds, means = load_model(arguments.lm), [], []
    for score in (one_by_one, in_batches):
        score(model, sentences[:5])
        start = time.process_time()
        means.append(score(model, sentences))
        seconds.append(time.process_time() - start)
    print(
        f"{len(sentences)} sentences, CPU time on one thread: one by one "
        f"{seconds[0]:.1f} s, in batches {seconds[1]:.1f} s, {seconds[0] / seconds[1]:.2f} times "
        f"as fast; largest difference {np.abs(np.subtract(*means)).max():.1e} nats"
    )


if __name__ == "__main__":
    main()
