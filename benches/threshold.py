"""How well the Elephantasm clients' default threshold of 0.7 separates answers from chance matches.

Each conversation of the folder (memories.jsonl and questions.jsonl, as for `dormouse eval`) becomes a new anima of a
running daemon, and is asked its own questions and those of the next conversation, which it cannot answer.

    DORMOUSE_HTTP__KEY=... python3 benches/threshold.py 127.0.0.1:7373 DORMOUSE ANIMAS_FOLDER LOCOMO_FOLDER
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import mean
from typing import Any

from measure import Client


def rows(file: Path) -> list[Any]:
    return [json.loads(line) for line in file.read_text().splitlines()]


def main() -> None:
    client, binary, animas = Client(sys.argv[1], os.environ["DORMOUSE_HTTP__KEY"]), sys.argv[2], Path(sys.argv[3])
    folders = sorted(Path(sys.argv[4]).iterdir())
    recall: dict[float, list[float]] = {0.0: [], 0.7: []}
    answered: dict[float, list[bool]] = {0.0: [], 0.7: []}
    for folder, other in zip(folders, folders[1:] + folders[:1]):
        anima = json.loads(client.send("/animas", {"name": folder.name}))["id"]
        memories = rows(folder / "memories.jsonl")
        claims = {memory["id"]: " ".join(memory["claim"].split()) for memory in memories}
        lines = "\n".join(json.dumps({"op": "write", "body": memory["claim"], "at": memory["at"]}) for memory in memories)
        command = [binary, "--root", str(animas / anima), "remember"]
        subprocess.run(command, input=lines, text=True, check=True, stdout=subprocess.DEVNULL)

        def found(anima: str, question: str, threshold: float) -> set[str]:
            asked = {"anima_id": anima, "query": question, "threshold": threshold}
            return {hit["memory"]["content"] for hit in json.loads(client.send("/memories/search/semantic", asked))}

        for threshold, scores in recall.items():
            for row in rows(folder / "questions.jsonl"):
                hits = found(anima, row["question"], threshold)
                scores.append(mean(claims[wanted] in hits for wanted in row["relevant"]))
            answered[threshold] += [bool(found(anima, row["question"], threshold)) for row in rows(other / "questions.jsonl")]
    for threshold, shares in recall.items():
        print(f"threshold {threshold}: recall@10 {mean(shares):.3f}, foreign questions with a hit {mean(answered[threshold]):.3f}")


if __name__ == "__main__":
    main()
