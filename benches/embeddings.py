#!/usr/bin/env python3
"""Measures Dormouse's embedding throughput beside ONNX Runtime's, on the same texts and cores.

    pip install onnxruntime "tokenizers<1" huggingface_hub numpy
    cargo build --release && benches/embeddings.py [--texts FILE] [--count 1000]

Dormouse's time is that of a dry run that has to embed every text, less that of one that finds them cached,
so it includes loading the model and writing the cache. ONNX Runtime's is tokenising and inference alone.
"""

import argparse
import html
import os
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer  # type: ignore[import-untyped, unused-ignore]

PROJECT = Path(__file__).resolve().parent.parent
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 32
WORDS = ["the", "a", "of", "to", "after", "before", "team", "service", "release", "database", "queue", "customer", "invoice", "backup", "alert", "review", "failed", "moved", "added", "blocked", "restored", "slow", "nightly", "staging", "production", "because", "during", "migration", "certificate", "cache"]
MEMORY = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>Note</title>
<meta name="memhtml-type" content="semantic"><meta name="memhtml-status" content="active">
<meta name="memhtml-created" content="2027-01-01T00:00:00Z"><meta name="memhtml-updated" content="2027-01-01T00:00:00Z">
</head><body><article><p><mark>{claim}</mark></p></article></body></html>
"""


@dataclass
class Cost:
    wall: float
    cpu: float


def cost_of(work: Callable[[], object]) -> Cost:
    def cpu() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    wall_before, cpu_before = time.perf_counter(), cpu()
    work()
    return Cost(time.perf_counter() - wall_before, cpu() - cpu_before)


def onnx_runtime(texts: list[str]) -> Cost:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    options = onnxruntime.SessionOptions()
    # Waiting threads spin by default, which would count against its CPU time.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), options)

    def embed() -> None:
        by_length = sorted(texts, key=lambda text: len(tokenizer.encode(text)))
        for start in range(0, len(by_length), BATCH):
            batch = tokenizer.encode_batch(by_length[start : start + BATCH])
            ids = numpy.array([text.ids for text in batch])
            mask = numpy.array([text.attention_mask for text in batch])
            session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0})

    return cost_of(embed)


def dormouse(binary: Path, texts: list[str]) -> Cost:
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        hf_hub_download(MODEL, name)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder) / "store"

        def run(*arguments: str, provider: str = "local") -> None:
            environment = os.environ | {"DORMOUSE_EMBEDDINGS__PROVIDER": provider, "XDG_CONFIG_HOME": folder}
            subprocess.run([binary, "--root", root, *arguments], env=environment, check=True, stdout=subprocess.DEVNULL)

        run("init")
        for number, text in enumerate(texts):
            (root / "areas" / f"note-{number}.html").write_text(MEMORY.format(claim=html.escape(text)), encoding="utf-8")
        git = ["git", "-C", str(root), "-c", "user.name=Bench", "-c", "user.email=bench@example.invalid"]
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Add the texts"], check=True)

        night = ("--run-once", "--dry-run", "--phases", "arc-synthesis")
        run(*night, provider="off")
        cold, cached = cost_of(lambda: run(*night)), cost_of(lambda: run(*night))
        if (root / ".git/dormouse/vectors.db").stat().st_size < 384 * len(texts):
            raise SystemExit("Dormouse did not embed the texts; `dormouse status` on any store says why")
        return Cost(cold.wall - cached.wall, cold.cpu - cached.cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--texts", type=Path, help="a file with one text a line; made-up texts otherwise")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--binary", type=Path, default=PROJECT / "target/release/dormouse")
    arguments = parser.parse_args()
    rng = random.Random(1)
    if arguments.texts:
        lines = arguments.texts.read_text(encoding="utf-8").splitlines()
    else:
        lines = [" ".join(rng.choices(WORDS, k=rng.randint(6, 24))) for _ in range(arguments.count)]
    texts = list(dict.fromkeys(filter(None, lines)))[: arguments.count]

    theirs, ours = onnx_runtime(texts), dormouse(arguments.binary, texts)
    print(f"{len(texts)} texts on {os.cpu_count()} cores\n{'':14}{'texts/s':>10}{'texts/CPU s':>14}")
    for name, cost in (("ONNX Runtime", theirs), ("Dormouse", ours)):
        print(f"{name:14}{len(texts) / cost.wall:10.0f}{len(texts) / cost.cpu:14.0f}")
    print(f"{'ratio':14}{theirs.wall / ours.wall:10.2f}{theirs.cpu / ours.cpu:14.2f}")


if __name__ == "__main__":
    main()
