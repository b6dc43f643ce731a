"""Has schemathesis look for a 5xx, or an answer that the OpenAPI file does not describe."""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import pytest
import schemathesis
from processes import CLIENTS, Server, run, serving

# A generated address must never be fetched. So an operation is left out if its request has such
# a field at any depth, or if it can call the tool http.request.
ADDRESS = re.compile(r"(url|uri|endpoint|address|host|issuer|command|openapi|pgvector|qdrant)s?$", re.IGNORECASE)
CALLS_ANY_TOOL = {"RunTool"}
CHECKS = ["not_a_server_error", "status_code_conformance", "content_type_conformance", "response_schema_conformance"]


@pytest.fixture
def server(binary: Path, tmp_path: Path) -> Iterator[Server]:
    with serving(binary, tmp_path, "read,run,approve,author,admin,inline") as started:
        yield started


def rest(server: Server, path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(f"http://{server.http}{path}", data, {"Authorization": f"Bearer {server.key}"})) as response:
        return json.load(response)


def takes_address(node: Any, definitions: dict[str, Any], seen: set[str]) -> bool:
    if isinstance(node, list):
        return any(takes_address(item, definitions, seen) for item in node)
    if not isinstance(node, dict):
        return False
    if isinstance(target := node.get("$ref"), str) and target not in seen:
        seen.add(target)
        return takes_address(definitions[target.rpartition("/")[2]], definitions, seen)
    names = [node["name"]] if "in" in node and "name" in node else node.get("properties", [])
    return any(ADDRESS.search(str(name)) for name in names) or takes_address(list(node.values()), definitions, seen)


def safe_document(server: Server) -> Any:
    document = rest(server, "/openapi.json")
    definitions = document["definitions"]
    for methods in document["paths"].values():
        for method, operation in list(methods.items()):
            if operation["operationId"] in CALLS_ANY_TOOL or takes_address(operation.get("parameters"), definitions, set()):
                print("left out:", methods.pop(method)["operationId"])
    # The file allows for fields of later versions. This one must send none that it does not describe.
    for definition in definitions.values():
        if definition.get("type") == "object":
            definition.setdefault("additionalProperties", False)
    kept = {operation["operationId"] for methods in document["paths"].values() for operation in methods.values()}
    assert {"GetRun", "Resolve"} <= kept and not {"ImportFile", "Apply", "RunAgent", "CreateConnection"} & kept
    return document


def test_generated_requests(server: Server, tmp_path: Path) -> None:
    (tmp_path / "openapi.json").write_text(json.dumps(safe_document(server)))
    command = [
        "schemathesis", "run", "openapi.json", f"--url=http://{server.http}", f"--header=Authorization: Bearer {server.key}",
        f"--checks={','.join(CHECKS)}", "--phases=coverage,fuzzing", "--mode=all", "--generation-database=none",
        f"--seed={os.environ.get('SEED', '1')}", f"--max-examples={os.environ.get('EXAMPLES', '15')}",
        "--suppress-health-check=all", "--request-timeout=60",
    ]
    # It reuses ids from answers, and so could revoke its own key and pass on nothing but 401s.
    for selection in ["--exclude-operation-id=RevokeKey", "--include-operation-id=RevokeKey"]:
        rest(server, "/v1/runs")
        print(run(*command, selection, cwd=tmp_path))


def test_answers_about_things_that_exist(server: Server) -> None:
    """Generated names find nothing, so this reads real runs in each state, a file and definitions."""
    run(sys.executable, CLIENTS / "python/client.py", "9007199254740993123", "Harbourline", env=server.env())
    rest(server, "/v1/agents:run", {"step": {"prompt": "a text that the script has no reply to"}})
    rest(server, "/v1/flows/pay-invoice:run", {"input": {"invoiceId": 1, "total": "2"}})
    runs = rest(server, "/v1/runs")["runs"]
    assert {each["state"] for each in runs} == {"STATE_SUCCEEDED", "STATE_FAILED", "STATE_WAITING"}
    real = {
        "runs": [each["id"] for each in runs],
        "files": [rest(server, "/v1/files?name=note.txt", "text")["id"]],
        "roles": [rest(server, "/v1/roles", {"name": "clerk", "instructions": "Check."})["name"]],
        "flows": ["pay-invoice"],
        "providers": ["main"],
    }
    document = safe_document(server)
    answered = 0
    schema = schemathesis.openapi.from_dict(document)
    schemathesis.checks.load_all_checks()
    checks: Any = schemathesis.checks.CHECKS.get_by_names(CHECKS)
    for path, methods in document["paths"].items():
        if "get" not in methods:
            continue
        keys = re.findall(r"{(\w+)}", path)
        for name in real.get(path.split("/")[2], []) if keys else [""]:
            case = schema[path]["GET"].Case(path_parameters=dict.fromkeys(keys, name))
            response = case.call(base_url=f"http://{server.http}", headers={"Authorization": f"Bearer {server.key}"})
            case.validate_response(response, checks=checks)
            answered += response.status_code == 200
    assert answered >= 25
