"""Pretrained language models in `streamgauge augment`, in the two ways that the paper has them.

The models come from Hugging Face on first use (400 MB), and run on the CPU.

    pip install -r examples/requirements.txt

A sentence encoder as the semantic encoding of our own models:

    python examples/language_models.py encode LOG POOL

An instruction-tuned model as an outside system:

    streamgauge augment LOG --pool POOL --ratios 1 --seeds 1 --export splits
    python examples/language_models.py answer splits flan-t5
    streamgauge augment LOG --pool POOL --answers flan-t5
"""

import csv
import json
from functools import cache
from pathlib import Path

import numpy as np
import typer

import streamgauge as sg

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
INSTRUCTED = "google/flan-t5-small"
QUESTION = "Does this log line report an error or a failure? Answer yes or no."

app = typer.Typer(add_completion=False)
known_vectors = {}


@cache
def encoder():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(ENCODER, device="cpu")


def minilm(texts):
    """An encoding is any function from texts to vectors. Every cell asks, so this one remembers."""
    if new := sorted(set(texts) - known_vectors.keys()):
        known_vectors.update(zip(new, encoder().encode(new), strict=True))
    return np.array([known_vectors[text] for text in texts])


@app.command()
def encode(log: Path, pool: Path, labels: Path | None = None, seeds: int = 5):
    """Print F1 at each ratio for nearest neighbours, on TF-IDF and on the encoder's vectors."""
    real, synthetic = sg.logs.read_log(log, labels=labels), sg.logs.read_pool(pool)
    record = sg.evaluate_augmentation(
        real, synthetic, "knn", encodings=["semantic", minilm], seeds=seeds
    )
    for result in record["results"]:
        print(f"{result['mean']['f1']:.3f}  {result['name']}")


@cache
def instructed():
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(INSTRUCTED)
    return tokenizer, AutoModelForSeq2SeqLM.from_pretrained(INSTRUCTED)


@cache
def suspicion(event):
    """How much rather the model would answer "yes" than "no", as log odds."""
    import torch

    tokenizer, model = instructed()
    prompt = tokenizer(f"{QUESTION}\n\n{event}", return_tensors="pt", truncation=True)
    start = torch.tensor([[model.config.decoder_start_token_id]])
    with torch.inference_mode():
        logits = model(**prompt, decoder_input_ids=start).logits[0, 0]
    return float(logits[tokenizer.encode("yes")[0]] - logits[tokenizer.encode("no")[0]])


def scores(sessions):
    """A session is as suspect as its most suspect event. Each event is asked about once."""
    return np.array([max(map(suspicion, session["events"])) for session in sessions])


def read(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@app.command()
def answer(splits: Path, answers: Path):
    """Write a file of answers for each cell that `--export` wrote to SPLITS."""
    train, test = read(splits / "train.jsonl"), read(splits / "test.jsonl")
    cells = {"ratio-0": []} | {file.stem: read(file) for file in splits.glob("synthetic/*.jsonl")}
    answers.mkdir(parents=True, exist_ok=True)
    for name, synthetic in cells.items():
        # So small a model leans to "no". The training sessions, real and synthetic, say how far.
        known = train + synthetic
        best = sg.metrics.best_f1([session["label"] for session in known], scores(known))
        alarms = scores(test) >= best.threshold
        rows = [(row["session"], int(alarm)) for row, alarm in zip(test, alarms, strict=True)]
        with (answers / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("session", "anomaly"), *rows])


if __name__ == "__main__":
    app()
