"""Dormouse's benchmark. Each ratio compares measurements of one run; docs/speed.md has the method and the figures."""

import argparse
import json
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import quote

from measure import Client, Dormouse, p95, run, timed, wait_until
from stores import NOW, Maker, Shape, git

PROJECT = Path(__file__).resolve().parent.parent
MEMHTML = PROJECT / "tests/clients/memhtml"


def row(*cells: object) -> None:
    print("| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True)


def call_with_query(call: Callable[[str, dict[str, object]], object], tool: str, query: str) -> object:
    return call(tool, {"query": query})


class Benchmark:
    def __init__(self, binary: Path, scratch: Path, maker: Maker, sizes: list[int]) -> None:
        self.binary, self.scratch, self.maker, self.sizes = binary, scratch, maker, sizes

    def store(self, shape: Shape, embeddings: str = "off") -> Dormouse:
        return Dormouse(self.binary, self.maker.store(Path(tempfile.mkdtemp(dir=self.scratch)) / "store", shape), embeddings)

    def twin(self, original: Dormouse, name: str) -> Dormouse:
        subprocess.run(["cp", "-a", original.root, original.root.with_name(name)], check=True)
        git(original.root.with_name(name), "status")
        return Dormouse(self.binary, original.root.with_name(name))

    def queries(self) -> list[str]:
        return [" ".join(self.maker.sentence().split()[:6]) for _ in range(100)]

    def peer(self) -> None:
        """Beside memhtml, on copies of one store."""
        row("Work", "memhtml s", "Dormouse s", "times faster")
        for size in self.sizes or [1000, 10_000]:
            original = self.store(Shape(size))
            nights = [self.twin(original, f"ours-{attempt}") for attempt in range(3)]
            ours = statistics.median(twin.night().seconds for twin in nights)
            asked = self.twin(original, "asked").root
            run([MEMHTML, asked, "index", "rebuild"])
            for label, arguments in self.single_commands():
                peer = statistics.median(run([MEMHTML, asked, *theirs]).seconds for theirs, _ in arguments)
                own = statistics.median(nights[0].run(*command).seconds for _, command in arguments)
                row(f"One CLI {label} on {size}", peer, own, peer / own)
            peer = memhtml_night(original.root)
            row(f"First night on {size}", peer, ours, peer / ours)

    def single_commands(self) -> list[tuple[str, list[tuple[list[str], list[str]]]]]:
        texts = self.queries()[:9]
        write = [(["write", "--title", text, "--type", "semantic", "--claim", text], ["remember", "--", text]) for text in texts]
        return [("search", [(["search", text], ["search", "--", text]) for text in texts]), ("write", write)]

    def same_edits(self) -> None:
        """Beside memhtml, with both doing only entity resolution and person links."""
        original = self.store(Shape(3000, people_share=1))
        twins = [self.twin(original, f"ours-{attempt}") for attempt in range(3)]
        ours = statistics.median(twin.night(0, "--phases", "entity-resolution,person-files").seconds for twin in twins)
        peer = memhtml_night(original.root, "--phases", "preflight,entity-resolution,person-links")
        row("The same edits on 3000", peer, ours, peer / ours)

    def scaling(self) -> None:
        """A first night (the median of three, up to 100,000), and then one with 200 new memories."""
        row("Memories", "changes", "first night s", "CPU s", "peak MB", "MB read from disk", "ordinary night s", "% of first", "its peak MB")
        for size in self.sizes or [5000, 10_000, 50_000, 100_000, 500_000, 1_000_000]:
            store = self.store(Shape(size))
            twins = [self.twin(store, f"twin-{attempt}") for attempt in range(2 if size <= 100_000 else 0)]
            first = sorted((each.night() for each in [*twins, store]), key=lambda cost: cost.seconds)[len(twins) // 2]
            self.maker.add(store.root, Shape(size), 200)
            ordinary = store.night(1)
            costs = (first.seconds, first.cpu_seconds, round(first.peak_mb), round(first.disk_read_mb))
            row(size, first.changes(), *costs, ordinary.seconds, 100 * ordinary.seconds / first.seconds, round(ordinary.peak_mb))

    def rewrite(self) -> None:
        """A night that rewrites every file, beside benches/floor.rs."""
        built = subprocess.run(["cargo", "bench", "--bench", "floor", "--no-run", "--message-format=json"], cwd=PROJECT, check=True, capture_output=True, text=True)
        program = next(line["executable"] for line in map(json.loads, built.stdout.splitlines()) if line.get("target", {}).get("name") == "floor")
        row("Files", "floor s", "floor CPU s", "Dormouse s", "CPU s", "times the floor", "in CPU")
        for size in self.sizes or [100_000]:
            store = self.store(Shape(size, people_share=0, all_respelled=True))
            twin = self.twin(store, "floor")
            store.status()
            ours, floor = store.night(0, "--phases", "entity-resolution"), run([program, twin.root])
            assert json.loads(ours.stdout)["phases"][0]["counts"]["respelled"] > 0.9 * size
            row(size, floor.seconds, floor.cpu_seconds, ours.seconds, ours.cpu_seconds, ours.seconds / floor.seconds, ours.cpu_seconds / floor.cpu_seconds)

    def lopsided(self) -> None:
        """Each shape at two sizes: ten times the time means that nothing is quadratic."""
        shapes: dict[str, Callable[[int], Shape]] = {
            "100,000 in one folder": lambda scale: Shape(10_000 * scale, one_folder=True),
            "One person in half of 100,000": lambda scale: Shape(10_000 * scale, people_share=0.5, one_person=True),
            "100,000 distinct names": lambda scale: Shape(10_000 * scale, people_share=1, distinct_names=True),
            "10,000 near-identical memories": lambda scale: Shape(1000 * scale, near_identical=True),
            "5,000 commits of history": lambda scale: Shape(1000 * scale, commits=500 * scale),
        }
        row("First night", "a tenth s", "whole s", "ratio")
        for label, shape in shapes.items():
            small, large = (self.store(shape(scale)).night().seconds for scale in (1, 10))
            row(label, small, large, large / small)

    def doors(self) -> None:
        """Every command and page, on a small and a large store, in milliseconds."""
        sizes = self.sizes or [10_000, 100_000]
        columns = [self.time_doors(Shape(size)) for size in sizes]
        row("ms", *sizes)
        for label in columns[0]:
            row(label, *(round(1000 * column[label], 1) for column in columns))

    def time_doors(self, shape: Shape) -> dict[str, float]:
        store = self.store(shape)
        store.night()
        path = self.maker.add(store.root, shape, 200)[0]
        store.night(1)
        commands = [["status"], ["log"], ["why", path], ["search", self.queries()[0]], ["recall"], ["questions"], ["doctor"]]
        times = {command[0]: statistics.median(store.run(*command, day=1).seconds for _ in range(3)) for command in commands}
        times |= self.time_search(store)
        with store.daemon() as (_, address):
            client = Client(address)
            for page in ("/", "/people", "/arcs", "/fading", f"/memory?path={quote(path)}", "/metrics"):
                times[f"page {page.partition('?')[0]}"] = min(timed(partial(client.send, page)) for _ in range(3))
            times["watcher, after 10,000 new files"] = self.time_catch_up(store, shape)
            anima = json.loads(client.send("/animas"))[0]["id"]

            def ingest(number: int) -> None:
                own = Client(address)
                for count in range(100):
                    own.send("/events", {"anima_id": anima, "event_type": "tool.result", "content": f"ok {number} {count}"})

            with ThreadPoolExecutor(16) as pool:
                times["1,600 events from 16 clients"] = timed(lambda: list(pool.map(ingest, range(16))))
            client.send("/dreams/trigger", {"anima_id": anima})
            times["HTTP search p95, during a cycle"] = p95(lambda query: client.send("/query", {"anima_id": anima, "query": query}), self.queries())
        notes = store.root.with_name("notes")
        notes.mkdir()
        for number in range(1000):
            (notes / f"note-{number}.md").write_text(f"---\ncreated: 2026-05-01\n---\n{self.maker.sentence()} {number}\n", encoding="utf-8")
        for command in (["remember", "One more fact."], ["import", str(notes)], ["undo"], ["forget", path]):
            times[command[0] + " of 1,000 notes" * (command[0] == "import")] = store.run(*command, day=2).seconds
        return times

    def time_search(self, store: Dormouse) -> dict[str, float]:
        queries, times = self.queries(), {}
        with store.mcp() as call:
            time.sleep(2)
            for tool in ("memory_search", "memory_recall"):
                times[f"MCP {tool} p95"] = p95(partial(call_with_query, call, tool), queries)
        with store.daemon() as (_, address):
            client = Client(address)
            anima = json.loads(client.send("/animas"))[0]["id"]
            times["HTTP search p95"] = p95(lambda query: client.send("/memories/search/semantic", {"anima_id": anima, "query": query}), queries)
            times["HTTP pack p95"] = p95(lambda query: client.send(f"/animas/{anima}/memory-packs/latest?query={quote(query)}"), queries)
        return times

    def time_catch_up(self, store: Dormouse, shape: Shape) -> float:
        """From the end of a fast-forward that brings the files, to their all being in the index."""
        other = store.root.with_name("other")
        git(store.root, "clone", "-q", "--shared", ".", str(other), "-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0")
        self.maker.add(other, shape, 10_000)
        with closing(sqlite3.connect(store.root / ".git/dormouse/index.db")) as index:
            (before,) = index.execute("SELECT count(*) FROM files").fetchone()
            git(store.root, "pull", "-q", "--ff-only", str(other), "main")
            return timed(lambda: wait_until(lambda: index.execute("SELECT count(*) FROM files").fetchone()[0] >= before + 10_000))

    def vectors(self) -> None:
        """Default settings. It embeds each store first, which takes minutes."""
        for size in self.sizes or [10_000, 100_000]:
            on = self.store(Shape(size), "local")
            off = self.twin(on, "off")
            first = on.night()
            off.night()
            path, _ = (self.maker.add(store.root, Shape(size), 200)[0] for store in (on, off))
            with_vectors, without = on.night(1).seconds, off.night(1).seconds
            row(f"{size}: first night with embedding, s", first.seconds)
            row(f"{size}: ordinary night with vectors, without, ratio", with_vectors, without, with_vectors / without)
            # A night embeds no pages or tasks, so a server starts with those to do. `related` embeds what is left.
            behind = self.time_search(on)
            on.run("related", path, day=1)
            for label, seconds in self.time_search(on).items():
                row(f"{size}: {label} while catching up, and after, ms", 1000 * behind[label], 1000 * seconds)

    def idle(self) -> None:
        """The daemon with nothing to do, before its first night and after it."""
        store = self.store(Shape(10_000))
        with store.daemon() as (pid, address):

            def cpu_seconds() -> float:
                return sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()) / 1e9

            for moment in ("before a night", "after it"):
                time.sleep(15)
                before = cpu_seconds()
                time.sleep(20)
                resident = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmRSS"))
                row(f"Idle on 10,000, {moment}: resident MB, % of a core", int(resident.split()[1]) / 1024, 100 * (cpu_seconds() - before) / 20)
                client = Client(address)
                client.send("/dreams/trigger", {"anima_id": json.loads(client.send("/animas"))[0]["id"]})

    def growth(self) -> None:
        """A year of nights, with five new memories a day."""
        store, changes = self.store(Shape(10_000)), 0
        row("Day", "changes so far", "repository MB", "packs", "loose objects")
        for day in range(366):
            changes += store.night(day).changes()
            if day % 73 == 0:
                counts = {name: int(value) for name, value in (line.split(": ") for line in git(store.root, "count-objects", "-v").splitlines())}
                row(day, changes, (counts["size"] + counts["size-pack"]) / 1024, counts["packs"], counts["count"])
            changes += len(self.maker.add(store.root, Shape(10_000), 5))


def memhtml_night(root: Path, *arguments: str) -> float:
    """Index, cycle and land."""
    index = run([MEMHTML, root, "index", "rebuild"])
    cycle = run([MEMHTML, root, "sleep", "run", "--date", f"{NOW:%F}", *arguments])
    merge = run([MEMHTML, root, "sleep", "merge", json.loads(cycle.stdout)["data"]["runId"]])
    assert json.loads(merge.stdout)["data"]["merged"]
    return index.seconds + cycle.seconds + merge.seconds


def main() -> None:
    parts = ["peer", "same_edits", "scaling", "rewrite", "lopsided", "doors", "vectors", "idle", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--binary", type=Path, default=PROJECT / "target/release/dormouse")
    parser.add_argument("--sizes", type=int, nargs="+", default=[], help="store sizes, for the parts that have several")
    parser.add_argument("--sentences", type=Path, help="a file of natural sentences, one a line, in place of made-up words")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    # Stores are removed only at the very end, because deleting many files slows the file system for a while.
    scratch = Path(tempfile.mkdtemp(prefix="dormouse-bench-"))
    try:
        benchmark = Benchmark(arguments.binary.resolve(), scratch, Maker(arguments.seed, arguments.sentences), arguments.sizes)
        for part in arguments.parts or parts:
            print(f"\n{part}: {getattr(benchmark, part).__doc__}\n", flush=True)
            getattr(benchmark, part)()
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
