"""A Dormouse daemon on a free loopback port, in a temporary home folder."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Home:
    def __init__(self, binary: str, folder: Path) -> None:
        self.binary = str(Path(binary).resolve())
        self.folder = folder
        self.root = folder / "memhtml"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TZ": "UTC",
            "DORMOUSE_EMBEDDINGS__PROVIDER": "off",
            "DORMOUSE_HTTP__LISTEN": "127.0.0.1:0",
            # No cycle may come due while a test runs.
            "DORMOUSE_SCHEDULE__CRON": f"0 {(time.gmtime().tm_hour + 12) % 24} * * *",
        }

    def run(self, *arguments: str) -> Any:
        """The JSON result of a command that must succeed."""
        command = [self.binary, "--json", *arguments]
        return json.loads(subprocess.run(command, env=self.env, check=True, stdout=subprocess.PIPE).stdout)

    def key(self) -> str:
        return (self.folder / ".local/share/dormouse/key").read_text().strip()

    @contextmanager
    def daemon(self, *arguments: str) -> Iterator[str]:
        """Yields its URL."""
        process = subprocess.Popen([self.binary, *arguments], env=self.env)
        try:
            eventually("the daemon listens", lambda: self.run("status")["http"] is not None)
            yield self.run("status")["http"]["url"]
        finally:
            process.terminate()
            process.wait()


@contextmanager
def temporary_home(binary: str) -> Iterator[Home]:
    with tempfile.TemporaryDirectory() as folder:
        yield Home(binary, Path(folder))


def eventually(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
