"""Dormouse and the published memhtml CLI on one store.

    memhtml_compatibility.py BINARY [SCENARIO_FOLDER]

The folder holds `store.jsonl` (memhtml `apply` operations) and `expect.json`; docs/evaluation.md describes them.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

MEMHTML = Path(__file__).resolve().parent / "memhtml"
PHASES = ["intake", "consolidation", "decay-scoring", "entity-resolution", "dedup", "linking", "retention", "placement", "person-files", "arc-synthesis", "task-skipping", "integrity"]


class Store:
    def __init__(self, binary: str, home: Path) -> None:
        self.binary, self.root = binary, home / "store"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "DORMOUSE_EMBEDDINGS__PROVIDER": "off"}

    def run(self, *command: str | Path, env: dict[str, str] | None = None) -> str:
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def memhtml(self, *arguments: str) -> Any:
        return json.loads(self.run(MEMHTML, self.root, *arguments))["data"]

    def dormouse(self, *arguments: str) -> Any:
        return json.loads(self.run(self.binary, "--root", self.root, "--json", *arguments, env=self.env))

    def git(self, *arguments: str) -> str:
        return self.run("git", "-C", self.root, *arguments, env=self.env).strip()

    def sleep(self, days_ahead: int = 0) -> Any:
        return self.dormouse("--run-once", "--now", (datetime.now(UTC) + timedelta(days=days_ahead)).isoformat())

    def values(self, path: str, pattern: str) -> set[str]:
        return set(re.findall(pattern + r'"([^"]*)"', (self.root / path).read_text()))

    def assert_stock_is_content(self) -> None:
        self.memhtml("index", "update")
        report = self.memhtml("doctor")
        assert report["healthy"], report
        assert self.git("status", "--porcelain") == ""


def the_scenario_is_curated(store: Store, folder: Path) -> None:
    expect = json.loads((folder / "expect.json").read_text())
    operations = [json.loads(line) for line in (folder / "store.jsonl").read_text().splitlines()]
    store.memhtml("init")
    store.memhtml("apply", "--file", str(folder.resolve() / "store.jsonl"))
    base, tasks = store.git("rev-parse", "HEAD"), [(store.root / path).read_bytes() for path in expect["tasks"]]
    store.sleep()

    landed = store.git("log", "--reverse", "--format=%(trailers:key=Dormouse-Phase,valueonly)", f"{base}..").split()
    assert landed == [phase for phase in PHASES if phase in landed] and len(landed) >= 4, landed
    assert tasks == [(store.root / path).read_bytes() for path in expect["tasks"]]

    def resolved(entity: str) -> set[str]:
        paths = [op["path"] for op in operations if op["type"] != "task" and entity in op.get("entity", [])]
        return {unicodedata.normalize("NFC", name) for path in paths for name in store.values(path, 'entity" content=')}

    people = [[f"person:{name}" for name in pair] for pair in expect["different_person"]]
    for one, other in people + expect["different_entity"]:
        assert resolved(one) and resolved(other) and not resolved(one) & resolved(other), (one, other)
    stories = [set.intersection(*(store.values(path, 'part-of" href=') for path in arc["members"])) for arc in expect["arcs"]]
    assert all(stories) and len(set.union(*stories)) == len(stories), stories

    head = store.git("rev-parse", "HEAD")
    store.sleep()
    assert store.git("rev-parse", "HEAD") == head
    store.assert_stock_is_content()
    written = store.memhtml("write", "--title", "Otters", "--type", "semantic", "--claim", "Otters hold hands.")["path"]
    assert store.memhtml("search", "otters")["hits"][0]["path"] == written
    for days in (60, 120, 365):
        store.sleep(days)
    store.assert_stock_is_content()


def stock_keeps_working_through_moves_undo_and_forget(store: Store) -> None:
    store.dormouse("demo")
    store.assert_stock_is_content()
    episode = "areas/journal/lost-glove.html"
    store.memhtml("read", episode)
    assert store.dormouse("why", episode)["uses"] == 1
    store.memhtml("archive", "projects/camera/frost-came-back.html", "--reason", "leaves links dangling")
    for days in (2000, 2040):
        store.sleep(days)
    assert store.dormouse("why", episode)["state"] == "archived"
    store.assert_stock_is_content()
    store.dormouse("undo")
    store.dormouse("forget", episode)
    store.assert_stock_is_content()


def generated_files_agree_byte_for_byte(store: Store) -> None:
    store.dormouse("init")
    for number, name in enumerate(("Ana & Bo", "Chen Wu")):
        claim = f"Desk {number} is <by> the window."
        path = store.memhtml("write", "--title", claim, "--type", "semantic", "--claim", claim, "--entity", f"person:{name}")["path"]
    store.memhtml("read", path)
    store.memhtml("publish")
    assert store.sleep()["phases"][-1]["commit"], "integrity had listings to bring up to date"
    store.assert_stock_is_content()
    head = store.git("rev-parse", "HEAD^{tree}")
    store.memhtml("publish")
    store.memhtml("state", "export")
    assert store.git("rev-parse", "HEAD^{tree}") == head, store.git("diff", head, "HEAD")


def the_stubs_of_a_stock_sleep_are_adopted(store: Store) -> None:
    store.memhtml("init")
    store.memhtml("write", "--title", "Desk", "--type", "verdict", "--claim", "Chen gets the desk.", "--entity", "person:Chen Wu")
    store.memhtml("sleep", "merge", store.memhtml("sleep", "run", "--phases", "preflight,person-links")["runId"])
    store.sleep()
    assert [page.name for page in (store.root / "resources/people").glob("*.html")] == ["chen-wu.html"]
    assert "Chen gets the desk." in (store.root / "resources/people/chen-wu.html").read_text()
    store.assert_stock_is_content()


def no_stock_write_is_lost_while_cycles_run(store: Store) -> None:
    store.dormouse("demo")
    store.memhtml("index", "update")
    claims = [f"Visitor {number} signed the book." for number in range(12)]

    def write(number: int) -> None:
        arguments = ["--title", claims[number], "--type", "verdict", "--claim", claims[number], "--workspace", "book"]
        # A write that meets our index.lock reports an error, and the caller tries again.
        command = [str(MEMHTML), str(store.root), "write", *arguments, "--entity", f"person:Guest {number}"]
        assert any(subprocess.run(command, capture_output=True, check=False).returncode == 0 for _ in range(5))

    with ThreadPoolExecutor(1) as writer:
        writes = [writer.submit(write, number) for number in range(len(claims))]
        while not writes[-1].done():
            store.sleep()
    for done in writes:
        done.result()
    assert all(store.git("grep", "-l", claim, "HEAD", "--", "projects/book") for claim in claims)
    assert store.dormouse("status")["last_cycle"]["error"] is None and store.git("diff", "HEAD", "--stat") == ""


def main() -> None:
    binary, scenarios = str(Path(sys.argv[1]).resolve()), [Path(folder) for folder in sys.argv[2:]]
    tests: list[tuple[Any, ...]] = [
        *((the_scenario_is_curated, folder) for folder in scenarios),
        (stock_keeps_working_through_moves_undo_and_forget,),
        (generated_files_agree_byte_for_byte,),
        (the_stubs_of_a_stock_sleep_are_adopted,),
        (no_stock_write_is_lost_while_cycles_run,),
    ]
    for test, *arguments in tests:
        with tempfile.TemporaryDirectory() as home:
            test(Store(binary, Path(home)), *arguments)
        print(f"ok {test.__name__}", flush=True)
    print(f"memhtml: {len(tests)} passed, 0 failed")


if __name__ == "__main__":
    main()
