"""Makes stores of any size and shape for the benchmark."""

import hashlib
import html
import itertools
import random
import subprocess
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

NOW = datetime(2027, 1, 1, 3)
TYPES = ["episodic"] * 7 + ["semantic"] * 6 + ["procedural"] * 2 + ["error_pattern"] * 2 + ["user_preference", "verdict", "task"]
GLUE = ["the", "a", "of", "in", "to", "and", "for", "with", "on", "is", "was", "that"]


@dataclass(frozen=True)
class Shape:
    memories: int
    people_share: float = 0.3
    one_folder: bool = False
    one_person: bool = False
    distinct_names: bool = False
    near_identical: bool = False
    commits: int = 1
    # Every file has one entity that is not in normal form, and nothing else to do.
    all_respelled: bool = False


class Maker:
    """Text comes from a file of sentences, or else from made-up words with a natural frequency curve."""

    def __init__(self, seed: int, sentences: Path | None) -> None:
        self.random = random.Random(seed)
        self.sentences = sentences.read_text(encoding="utf-8").splitlines() if sentences else []
        self.vocabulary = [self.word() for _ in range(40_000)]
        self.weights = list(itertools.accumulate(1 / (rank + 20) for rank in range(len(self.vocabulary))))
        self.serial = itertools.count()

    def word(self) -> str:
        return "".join(self.random.choice("bdfgklmnprstvz") + self.random.choice("aeiou") for _ in range(self.random.randint(2, 4)))

    def sentence(self) -> str:
        if self.sentences:
            return self.random.choice(self.sentences)
        words = self.random.choices(self.vocabulary, cum_weights=self.weights, k=self.random.randint(6, 14))
        words += self.random.choices(GLUE, k=5)
        self.random.shuffle(words)
        return " ".join(words).capitalize() + "."

    def pick(self, count: int, salt: int) -> str:
        """One of `count` names, the early ones more often."""
        return self.vocabulary[(salt + int(max(count, 3) * self.random.random() ** 2)) % len(self.vocabulary)]

    def person(self, shape: Shape, number: int) -> str:
        if shape.one_person:
            return "Ada Quill"
        surname = self.word() + self.vocabulary[number % 997] if shape.distinct_names else self.pick(shape.memories // 50, 9000)
        return f"{self.vocabulary[sum(surname.encode()) % 40]} {surname}".title()

    def memory(self, shape: Shape, oldest_days: float) -> tuple[str, str]:
        number, kind = next(self.serial), "semantic" if shape.all_respelled else self.random.choice(TYPES)
        claim = " ".join(self.sentence() for _ in range(2 if self.sentences and number >= len(self.sentences) else 1))
        if self.sentences and number < len(self.sentences):
            claim = self.sentences[number]
        if shape.near_identical:
            claim = f"The nightly backup of the orders database finished after {number} seconds."
        body = "" if shape.near_identical else " " + " ".join(self.sentence() for _ in range(self.random.randint(1, 4)))
        created = f"{NOW - timedelta(days=oldest_days * self.random.random() ** 1.5):%Y-%m-%dT%H:%M:%SZ}"
        digest = hashlib.sha256(" ".join((claim + body).split()).encode()).hexdigest()
        metas = [("type", kind), ("status", "active"), ("created", created), ("updated", created)]
        metas += [("importance", str(round(self.random.triangular(1, 10, 5)))), ("content-hash", f"sha256:{digest}")]
        metas += [("task-status", "todo")] * (kind == "task")
        metas.append(("entity", f"{'Service' if shape.all_respelled else 'service'}:{self.pick(shape.memories // 100, 5000)}"))
        if self.random.random() < shape.people_share:
            metas.append(("entity", f"person:{self.person(shape, number)}"))
        head = "".join(f'<meta name="memhtml-{name}" content="{value}">\n' for name, value in metas)
        title, claim, body = (html.escape(text, quote=False) for text in (" ".join(claim.split()[:8]), claim, body))
        folder = "all" if shape.one_folder else self.pick(shape.memories // 400, 2000)
        return f"projects/{folder}/{self.word()}-{self.word()}-{number}.html", (
            f'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<title>{title}</title>\n{head}</head>\n'
            f"<body>\n<article>\n<p><mark>{claim}</mark>{body}</p>\n</article>\n</body>\n</html>\n"
        )

    def store(self, root: Path, shape: Shape) -> Path:
        git(root.parent, "init", "-q", "-b", "main", root.name)
        # Git's own housekeeping would run in the background of the measurements.
        for key, value in (("user.name", "Bench"), ("user.email", "bench@example.invalid"), ("gc.auto", "0")):
            git(root, "config", key, value)
        self.serial = itertools.count()
        files = itertools.chain([(".gitignore", ".memhtml/*.db*\n")], (self.memory(shape, 540) for _ in range(shape.memories)))
        with subprocess.Popen(["git", "-C", root, "fast-import", "--quiet", "--depth=0"], stdin=subprocess.PIPE) as importer:
            assert importer.stdin
            for position, (path, text) in enumerate(files):
                if position % max(1, (shape.memories + 1) // shape.commits) == 0:
                    importer.stdin.write(b"commit refs/heads/main\ncommitter Bench <bench@example.invalid> 1750000000 +0000\ndata 4\nAdd\n")
                data = text.encode()
                importer.stdin.write(b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data))
        git(root, "reset", "-q", "--hard")
        return root

    def add(self, root: Path, shape: Shape, count: int) -> list[str]:
        """Commits a day's new memories to the store that was made last."""
        files = dict(self.memory(shape, 1) for _ in range(count))
        for path, text in files.items():
            (root / path).parent.mkdir(exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
        subprocess.run(["git", "-C", root, "update-index", "--add", "--stdin"], input="\n".join(files), text=True, check=True)
        git(root, "commit", "-qm", "A day's work")
        return list(files)


def git(root: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", root, *arguments], check=True, capture_output=True, text=True).stdout
