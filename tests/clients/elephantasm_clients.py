"""Runs Elephantasm's published clients against Dormouse, with only the endpoint and the key changed.

    pip install elephantasm==0.2.0 elephantasm-mcp==0.1.0 'mcp<2'
    python tests/clients/elephantasm_clients.py target/debug/dormouse
"""

import asyncio
import os
import sys
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import TextContent
from served import eventually, temporary_home

PREFERENCE = "I always want my coffee without sugar."
EPISODE = "The telescope shutter jammed during the storm."
OLD_EPISODE = "We replaced the telescope mirror in the workshop."


def raises(expected: type[Exception], call: Callable[[], object]) -> None:
    try:
        call()
    except expected:
        return
    raise AssertionError(f"{expected.__name__} was not raised")


def check_sdk(api: httpx.Client, remember: Callable[[str, str, datetime], None]) -> str:
    """Returns the anima that it filled."""
    # The SDK reads its environment when it is imported, and its default endpoint is a public host.
    import elephantasm as sdk  # type: ignore[import-untyped]
    from elephantasm.types import Memory  # type: ignore[import-untyped]

    client = sdk.Elephantasm()
    assert client.endpoint == os.environ["ELEPHANTASM_ENDPOINT"]
    anima = client.create_anima("Scout", description="Watches the sky", meta={"team": "night"})
    assert (anima.name, anima.meta) == ("Scout", {"team": "night"})
    client.anima_id = anima_id = str(anima.id)
    empty = client.inject()
    assert empty is not None and empty.as_prompt() == "" and empty.identity is None

    now = datetime.now(UTC)
    said = client.extract("MESSAGE_IN", PREFERENCE, role="user", session_id="s1", importance_score=0.8, meta={"n": 1})
    assert (said.anima_id, said.content, said.importance_score, said.meta) == (anima.id, PREFERENCE, 0.8, {"n": 1})
    for event_type in sdk.EventType:
        assert client.extract(event_type, "", occurred_at=datetime(2020, 1, 2, 3, 4, 5, 678)).event_type == event_type
    pending = client.inject()
    assert pending is not None and PREFERENCE in pending.as_prompt()

    identity = {"personality_type": "INTP", "communication_style": "dry", "self": {"purpose": {"primary": "observe"}}}
    api.post("/identities", json={"anima_id": anima_id, **identity}).raise_for_status()
    remember(anima_id, EPISODE, now - timedelta(hours=1))
    remember(anima_id, OLD_EPISODE, now - timedelta(days=9))
    api.post("/dreams/trigger", json={"anima_id": anima_id}).raise_for_status()
    eventually("the cycle has run", lambda: bool(api.get("/dreams/sessions", params={"anima_id": anima_id}).json()))

    for preset in [None, "conversational", "self_determined"]:
        pack = client.inject(query="shutter mirror coffee", preset=preset)
        assert pack is not None and 0 < pack.token_count <= pack.max_tokens
        assert pack.identity is not None and pack.identity.personality_type == "INTP"
        assert [(item.type, PREFERENCE in item.content) for item in pack.knowledge] == [("EXPERIENCE", True)]
        assert [item.summary for item in pack.session_memories] == [EPISODE]
        assert [item.summary for item in pack.long_term_memories] == [OLD_EPISODE]
        assert "decay" in pack.long_term_memories[0].breakdown
        assert pack.temporal_context is not None and pack.temporal_context.hours_ago < 1
    assert len([Memory(**row) for row in api.get("/memories", params={"anima_id": anima_id}).json()]) == 4

    sdk.extract(sdk.EventType.MESSAGE_OUT, "Noted.", anima_id=anima_id)
    raises(sdk.AuthenticationError, lambda: sdk.Elephantasm(api_key="wrong").inject(anima_id))
    raises(sdk.NotFoundError, lambda: client.inject(uuid.uuid4()))
    raises(sdk.ValidationError, lambda: client.extract("system", "x", role="r" * 51))
    raises(sdk.ElephantasmError, lambda: client.inject(query="x", preset="unheard-of"))
    return anima_id


async def check_mcp(environment: dict[str, str]) -> None:
    server = StdioServerParameters(command=sys.executable, args=["-m", "elephantasm_mcp.server"], env=environment)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def call(tool: str, **arguments: Any) -> str:
            result = await session.call_tool(tool, arguments)
            assert not result.isError and isinstance(result.content[0], TextContent), result
            return result.content[0].text

        assert EPISODE in await call("query", query="What happened to the shutter?")
        assert EPISODE in await call("search_memories", query="Why did the shutter jam?")
        assert await call("search_memories", query="zqxv plorf") == "No matching memories found."
        assert "[EXPERIENCE]" in await call("search_knowledge", query="Does the user take sugar in coffee?")
        assert await call("search_knowledge", query="coffee", knowledge_type="METHOD") == "No matching knowledge found."
        assert "Personality: INTP" in await call("get_identity")
        uuid.UUID((await call("ingest_event", content="The fox is back.", role="user")).split()[-1])
        assert "The fox is back." in await call("query", query="fox")


def main() -> None:
    with temporary_home(sys.argv[1]) as home:
        home.run("init")

        def remember(anima: str, text: str, at: datetime) -> None:
            root = home.folder / ".local/share/dormouse/animas" / anima
            home.run("--root", str(root), "--now", at.isoformat(), "remember", "--type", "episodic", text)

        with home.daemon() as url:
            environment = {"ELEPHANTASM_ENDPOINT": url, "ELEPHANTASM_API_KEY": home.key(), "NO_PROXY": "127.0.0.1"}
            os.environ.update(environment, no_proxy="127.0.0.1")
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {home.key()}"}) as api:
                anima = check_sdk(api, remember)
            asyncio.run(check_mcp({**environment, "ELEPHANTASM_ANIMA_ID": anima}))
    print("the Elephantasm SDK and MCP server work")


if __name__ == "__main__":
    main()
