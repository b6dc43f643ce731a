"""Runs a tool loop on a Python library, against the mocks of peers_test.go, and prints its runs a second."""

import argparse
import asyncio
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import httpx
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from pydantic import BaseModel, SecretStr
from pydantic_ai import Agent, NativeOutput, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

Find = Callable[[int], Awaitable[str]]
Run = Callable[[], Awaitable[object]]


class Answer(BaseModel):
    note: str


@asynccontextmanager
async def pydantic_ai(args: argparse.Namespace, find: Find) -> AsyncIterator[Run]:
    """Stores nothing."""
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=args.mocks, api_key="none"))
    agent = Agent(model, tools=[Tool(find, name=args.tool)], output_type=NativeOutput(Answer))

    async def run() -> object:
        return (await agent.run(args.prompt)).output

    yield run


@asynccontextmanager
async def langgraph(args: argparse.Namespace, find: Find) -> AsyncIterator[Run]:
    """Stores a checkpoint in SQLite before each step, as agentstep stores each round."""
    model = ChatOpenAI(model="gpt-4o", base_url=args.mocks, api_key=SecretStr("none"))
    tool = StructuredTool.from_function(coroutine=find, name=args.tool)
    with tempfile.TemporaryDirectory() as folder:
        async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
            agent = create_agent(model, [tool], response_format=ProviderStrategy(Answer), checkpointer=saver)

            async def run() -> object:
                state = await agent.ainvoke(
                    {"messages": [{"role": "user", "content": args.prompt}]},
                    {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 100},
                    durability="sync",
                )
                return state["structured_response"]

            yield run


PEERS = {"pydantic-ai": pydantic_ai, "langgraph": langgraph}


async def measure(args: argparse.Namespace) -> float:
    runs = calls = 0
    http = httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_keepalive_connections=None))

    async def find(id: int) -> str:
        """Finds a bill."""
        nonlocal calls
        calls += 1
        return (await http.post(f"{args.mocks}/tool/", json={"id": id})).raise_for_status().text

    async def caller(run: Run, end: float) -> None:
        nonlocal runs
        while time.monotonic() < end:
            if not isinstance(await run(), Answer):
                raise SystemExit("a run gave no answer")
            runs += 1

    async with http, PEERS[args.peer](args, find) as run:
        await asyncio.gather(*(run() for _ in range(args.callers)))
        calls, began = 0, time.monotonic()
        await asyncio.gather(*(caller(run, began + args.seconds) for _ in range(args.callers)))
        if calls != runs * args.rounds:
            raise SystemExit(f"{runs} runs made {calls} tool calls")
        return runs / (time.monotonic() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    for name in ("mocks", "tool", "prompt"):
        parser.add_argument(name)
    for name in ("--callers", "--rounds", "--seconds"):
        parser.add_argument(name, type=int, required=True)
    print(asyncio.run(measure(parser.parse_args())))
