"""Timing and talking to the programs under test."""

import http.client
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from stores import NOW

KEY = "benchmark-key-benchmark-key-0123"


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    disk_read_mb: float
    stdout: str

    def changes(self) -> int:
        """Of a night."""
        return sum(sum(phase["counts"].values()) for phase in json.loads(self.stdout)["phases"])


def run(command: Iterable[str | Path], env: dict[str, str] | None = None, settle: bool = True) -> Cost:
    if settle:
        os.sync()  # Otherwise the run pays for flushing whatever was set up before it.
    started = time.perf_counter()
    child = subprocess.Popen(list(command), env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    assert child.stdout
    stdout = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, f"{child.args!r} failed: {stdout[-2000:]}"
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, usage.ru_inblock / 2048, stdout)


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def p95(action: Callable[[str], object], queries: list[str]) -> float:
    action(queries[0])
    return statistics.quantiles([timed(partial(action, query)) for query in queries], n=20)[-1]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


class Dormouse:
    def __init__(self, binary: Path, root: Path, embeddings: str = "off") -> None:
        self.root, self.start = root, [str(binary), "--root", str(root), "--json"]
        # The model cache is the user's own; settings, keys and animas are not.
        self.env = os.environ | {
            "XDG_CONFIG_HOME": f"{root}.home",
            "XDG_DATA_HOME": f"{root}.home",
            "DORMOUSE_EMBEDDINGS__PROVIDER": embeddings,
            "DORMOUSE_HTTP__LISTEN": "127.0.0.1:0",
            "DORMOUSE_HTTP__KEY": KEY,
        }

    def run(self, *arguments: str, day: int = 0, settle: bool = True) -> Cost:
        return run([*self.start, "--now", f"{NOW + timedelta(days=day, minutes=1):%FT%TZ}", *arguments], self.env, settle)

    def night(self, day: int = 0, *arguments: str) -> Cost:
        return self.run("--run-once", *arguments, day=day)

    def status(self) -> Any:
        return json.loads(self.run("status", settle=False).stdout)

    @contextmanager
    def process(self, *arguments: str) -> Iterator["subprocess.Popen[str]"]:
        command, pipe = [*self.start, "--now", f"{NOW + timedelta(days=1, hours=1):%FT%TZ}", *arguments], subprocess.PIPE
        with subprocess.Popen(command, env=self.env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as child:
            try:
                yield child
            finally:
                child.terminate()

    @contextmanager
    def daemon(self) -> Iterator[tuple[int, str]]:
        """Yields its process id and address."""
        with self.process() as child:
            wait_until(lambda: (self.status().get("http") or {}).get("url"))
            yield child.pid, urlsplit(self.status()["http"]["url"]).netloc

    @contextmanager
    def mcp(self) -> Iterator[Callable[[str, dict[str, Any]], Any]]:
        with self.process("mcp") as child:

            def send(method: str, params: dict[str, Any], answered: bool = True) -> Any:
                assert child.stdin and child.stdout
                message = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": 1} if answered else {})
                print(json.dumps(message), file=child.stdin, flush=True)
                result = json.loads(child.stdout.readline())["result"] if answered else {}
                assert not result.get("isError"), result
                return result

            send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "0"}})
            send("notifications/initialized", {}, answered=False)
            yield lambda tool, arguments: send("tools/call", {"name": tool, "arguments": arguments})


class Client:
    def __init__(self, address: str, key: str = KEY) -> None:
        self.connection, self.key = http.client.HTTPConnection(address), key

    def send(self, path: str, body: dict[str, Any] | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        self.connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body).encode(), headers)
        response = self.connection.getresponse()
        data = response.read()
        assert response.status < 300, (path, response.status, data[:300])
        return data
