"""Runs each example client against a real server."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

import pytest
import temporal_step
from processes import CLIENTS, Server, free_port, listening, run, serving
from temporalio import client, worker
from temporalio.exceptions import ActivityError, ApplicationError

INVOICE = 'Harbourline "Paper", 1,245.60 €'
ID = "9007199254740993123"
NAMES = ["python", "typescript", "java", "go", "curl", "grpcurl"]


def call(name: str, server: Server, text: str, succeeds: bool = True) -> str:
    classes = CLIENTS / "java/target"
    commands: dict[str, list[str | Path]] = {
        "python": [sys.executable, "python/client.py"],
        "typescript": ["node", "typescript/out/client.js"],
        "java": ["java", "-cp", f"{classes}/classes:{(classes / 'classpath').read_text()}", "Client"],
        "go": ["go", "run", "./go"],
        "curl": ["./curl.sh"],
        "grpcurl": ["./grpcurl.sh"],
    }
    env = server.env() | ({"AGENTSTEP_SERVER": server.http} if name == "curl" else {})
    return run(*commands[name], ID, text, cwd=CLIENTS, env=env, succeeds=succeeds)


@pytest.mark.parametrize("name", NAMES)
def test_pays_an_invoice(name: str, server: Server) -> None:
    lines = call(name, server, INVOICE).splitlines()
    told = [line for line in lines if not line.startswith("event ")]
    assert told == ["total 1245.60", f"approving Pay 1245.60 for invoice {ID}?", f"paid {ID}"]
    # Each language spells the kinds in its own way.
    kinds = [line.split()[1].lower().replace("_", "") for line in lines if line.startswith("event ")]
    assert [kind for kind in kinds if kind.startswith("run")] == ["runstarted", "runwaiting", "runresumed", "runended"]


@pytest.mark.parametrize("name", NAMES)
def test_reports_a_failed_run(name: str, server: Server) -> None:
    assert "PROVIDER_ERROR" in call(name, server, "a text that the script has no reply to", succeeds=False)


def test_needs_a_key_only_with_authentication(binary: Path, server: Server, tmp_path: Path) -> None:
    assert "UNAUTHENTICATED" in call("python", Server(server.http, server.grpc, ""), INVOICE, succeeds=False)
    with serving(binary, tmp_path, None) as unguarded:
        assert call("python", unguarded, INVOICE).endswith(f"paid {ID}\n")


class LosesFirstResult(client.Interceptor, worker.Interceptor):
    """Does what a worker does that dies once the step has run."""

    def __init__(self) -> None:
        self.results: list[str] = []

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        results = self.results

        class Losing(worker.ActivityInboundInterceptor):
            async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
                results.append(await super().execute_activity(input))
                if len(results) == 1:
                    raise ConnectionError("lost")
                return results[-1]

        return Losing(next)


def test_a_retried_temporal_activity_has_one_run(binary: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    port, lossy = free_port(), LosesFirstResult()

    async def read(text: str) -> str:
        return await temporal_step.main(await client.Client.connect(f"127.0.0.1:{port}", interceptors=[lossy]), text)

    with (
        serving(binary, tmp_path, "read,run,inline") as server,
        listening(port, "temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}", cwd=tmp_path),
    ):
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        env = server.env() | {"TEMPORAL_ADDRESS": f"127.0.0.1:{port}"}
        assert asyncio.run(asyncio.wait_for(read(INVOICE), 120)) == "1245.60"
        assert lossy.results == ["1245.60", "1245.60"]
        assert len(json.loads(run(binary, "runs", "list", "--json", "--server", server.grpc, cwd=tmp_path, env=env))["runs"]) == 1

        assert run(sys.executable, CLIENTS / "python/temporal_step.py", INVOICE, env=env) == "total 1245.60\n"
        with pytest.raises(client.WorkflowFailureError) as failure:
            asyncio.run(asyncio.wait_for(read("no reply"), 120))
        assert isinstance(activity := failure.value.cause, ActivityError)
        assert isinstance(activity.cause, ApplicationError) and activity.cause.type == "PROVIDER_ERROR"
