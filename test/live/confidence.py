"""Usage: with-model.sh python3 confidence.py AGENTSTEP receipts|banking77 FOLDER [COUNT]

Measures every confidence signal on a dataset of $AGENTSTEP_SHARED/data, in a seeded order,
or on its first COUNT items in that order. Repeat the command to go on where it stopped.
"""

import json
import os
import random
import subprocess
import sys
from pathlib import Path


def closed(properties: dict) -> dict:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def receipts(_items: list) -> dict:
    text = {"type": "string"}
    return {
        "prompt": "Receipt:\n{{input.text}}\n\nExtract the name of the company that issued this "
        "receipt, its date, the company's full address and the total. Copy each as printed.",
        "outputSchema": closed(
            {"company": text, "date": text, "address": text, "total": {"type": "number"}}
        ),
        "confidence": {"checks": ["structured.total > 0"]},
    }


def banking77(items: list) -> dict:
    categories = sorted({item["expected"]["category"] for item in items})
    return {
        "prompt": "Which category fits this message from a bank's customer best?\n{{input.text}}",
        "outputSchema": closed({"category": {"type": "string", "enum": categories}}),
    }


def measure(agentstep: str, dataset: str, folder: str, count: str | None = None) -> int:
    source = Path(os.environ["AGENTSTEP_SHARED"], "data", dataset + ".jsonl")
    items = [json.loads(line) for line in source.read_text().splitlines()]
    random.Random(0).shuffle(items)
    step = {"receipts": receipts, "banking77": banking77}[dataset](items)
    step |= {"requiredConfidence": "HIGH", "maxTokens": 200, "timeoutMs": 300_000}
    provider = {
        "type": "openai-compatible",
        "baseUrl": os.environ["AGENTSTEP_LIVE_URL"] + "/v1",
        "model": os.environ["AGENTSTEP_LIVE_MODEL"],
        "stream": False,
        "capabilities": {"logprobs": True},
    }
    work = Path(folder, dataset)
    work.mkdir(parents=True, exist_ok=True)
    (work / "agentstep.json").write_text(json.dumps({"providers": {"local": provider}}))
    (work / "flow.json").write_text(
        json.dumps({"name": dataset, "steps": [{"name": "Read", "agent": step}]})
    )
    chosen = items[: int(count)] if count else items
    (work / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in chosen))
    command = ["eval", "flow.json", "items.jsonl", "--concurrency", "1", "--calibrate", "--dry-run"]
    return subprocess.run([Path(agentstep).resolve(), *command], cwd=work, check=False).returncode


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5) or sys.argv[2] not in ("receipts", "banking77"):
        sys.exit(__doc__)
    sys.exit(measure(*sys.argv[1:]))
