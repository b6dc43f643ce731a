"""Reads an invoice with an agent step, then pays it through a flow that needs an approval."""

import json
import os
import sys
from decimal import Decimal

import grpc
from agentstep.agent.v1 import agent_pb2, agent_pb2_grpc, flow_pb2
from agentstep.runs.v1 import run_pb2, runs_pb2, runs_pb2_grpc


def output(run: run_pb2.Run) -> str:
    # A run that failed is an answer, not a gRPC error.
    if run.state != run_pb2.STATE_SUCCEEDED:
        sys.exit(f"{run_pb2.State.Name(run.state)}: {run.error.reason} {run.error.message}")
    return run.output


def main(invoice_id: int, text: str) -> None:
    channel = grpc.insecure_channel(os.environ.get("AGENTSTEP_SERVER", "127.0.0.1:9090"))
    agent, runs = agent_pb2_grpc.AgentServiceStub(channel), runs_pb2_grpc.RunsServiceStub(channel)
    token = os.environ.get("AGENTSTEP_TOKEN")
    key = (("authorization", f"Bearer {token}"),) if token else ()

    step = flow_pb2.AgentStep(
        prompt="What is the total of this invoice?\n{{input.text}}",
        output_schema='[{"name": "total", "type": "number"}]',
    )
    run = agent.RunAgent(agent_pb2.RunAgentRequest(step=step, input=json.dumps({"text": text})), metadata=key)
    total = json.loads(output(run), parse_float=Decimal)["structured"]["total"]
    print("total", total)

    payment = json.dumps({"invoiceId": invoice_id, "total": str(total)})
    run = agent.StartFlow(agent_pb2.RunFlowRequest(name="pay-invoice", input=payment), metadata=key)
    for event in runs.WatchRun(runs_pb2.WatchRunRequest(id=run.id), metadata=key):
        print("event", event.WhichOneof("kind"))
        for pending in event.run_waiting.pending:
            print("approving", pending.message)
            decision = agent_pb2.ResumeRunRequest(id=run.id, pending_id=pending.id, decision=run_pb2.DECISION_APPROVE)
            agent.ResumeRun(decision, metadata=key)

    run = runs.GetRun(runs_pb2.GetRunRequest(id=run.id), metadata=key)
    print("paid", json.loads(output(run))["invoiceId"])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: client.py INVOICE_ID TEXT")
    main(int(sys.argv[1]), sys.argv[2])
