#!/usr/bin/env python3
"""Calls every tool of `dormouse mcp` through the official MCP client.

    mcp_client.py BINARY

Needs the `mcp` package, version 2 or later. Works in a temporary home folder, with embeddings off.
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import TextContent


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, got {actual!r}")


async def exercise(session: ClientSession) -> None:
    uncalled = {tool.name for tool in (await session.list_tools()).tools}

    async def call(tool: str, **arguments: object) -> dict[str, Any]:
        result = await session.call_tool(tool, arguments)
        if result.is_error or not isinstance(result.structured_content, dict):
            raise AssertionError(f"{tool} failed: {result.content}")
        uncalled.discard(tool)
        return result.structured_content

    fact = {"title": "Kiln limit", "memory_type": "semantic", "body": "The kiln stops at cone 6.", "tags": ["kiln"]}
    kiln = (await call("memory_write", **fact))["path"]
    expect(kiln, "resources/kiln/kiln-limit.html")
    other = {"title": "Fuse", "memory_type": "error_pattern", "body": "The fuse trips when hot.", "workspace": None}
    batch = await call("memory_write_batch", ops=[fact, other])
    expect([result["deduped"] for result in batch["results"]], [True, False])
    fuse = batch["results"][1]["path"]

    expect([hit["path"] for hit in (await call("memory_search", query="Where do kilns stop?"))["hits"]], [kiln])
    expect((await call("memory_recall", query="fuse"))["sections"]["memories"][0]["body"], other["body"])
    expect((await call("memory_read", path=kiln))["gist"], fact["body"])
    reinforced = await call("memory_reinforce", paths=[kiln, fuse], signal="positive")
    expect((reinforced["bumped"], reinforced["cooled_down"]), ([fuse], [kiln]))
    expect((await call("memory_link", src_path=fuse, rel="caused_by", dst_path=kiln))["ok"], True)
    expect([node["path"] for node in (await call("memory_neighbors", path=kiln))["nodes"]], [fuse])

    new = await call("memory_correct", target_path=kiln, title="New limit", body="It stops at cone 8.", reason="rewired")
    expect((await call("memory_resolve", path=kiln))["path"], new["path"])
    await call("memory_archive", path=fuse, reason="mended")
    expect([file["path"] for file in (await call("memory_list"))["files"]], [new["path"]])

    task = (await call("task_add", title="Order clay", due="2030-01-01"))["path"]
    expect([item["path"] for item in (await call("task_list"))["tasks"]], [task])
    expect((await call("task_status", path=task, status="done"))["archived"], True)
    status = await call("memory_status")
    expect((status["archived_count"], status["dirty"]), (3, False))

    missing = await session.call_tool("memory_read", {"path": "areas/none.html"})
    codes = [block.text.split(":")[0] for block in missing.content if isinstance(block, TextContent)]
    expect((missing.is_error, codes), (True, ["ERR_PATH_NOT_FOUND"]))
    expect(uncalled, set())


async def main(binary: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "DORMOUSE_EMBEDDINGS__PROVIDER": "off"}
        await asyncio.to_thread(subprocess.run, [binary, "init"], env=env, check=True, stdout=subprocess.DEVNULL)
        server = StdioServerParameters(command=binary, args=["mcp"], env=env)
        async with stdio_client(server) as (reader, writer), ClientSession(reader, writer) as session:
            await session.initialize()
            await exercise(session)
    print("Every MCP tool answered as expected.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(main(str(Path(sys.argv[1]).resolve())))
