"""Calls an agent step from a Temporal activity. However often Temporal retries it, there is one run."""

import asyncio
import json
import os
import sys
import uuid
from datetime import timedelta
from decimal import Decimal

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import grpc
    from agentstep.agent.v1 import agent_pb2, agent_pb2_grpc, flow_pb2
    from agentstep.runs.v1 import run_pb2

QUEUE = "invoices"
TRANSIENT = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.DEADLINE_EXCEEDED}


@activity.defn
async def read_total(text: str) -> str:
    info = activity.info()
    request = agent_pb2.RunAgentRequest(
        # The same in every attempt, so a retry joins the run that the first one started.
        request_id=f"{info.workflow_run_id}/{info.activity_id}",
        input=json.dumps({"text": text}),
        step=flow_pb2.AgentStep(
            prompt="What is the total of this invoice?\n{{input.text}}",
            output_schema='[{"name": "total", "type": "number"}]',
        ),
    )
    token = os.environ.get("AGENTSTEP_TOKEN")
    key = (("authorization", f"Bearer {token}"),) if token else ()
    async with grpc.aio.insecure_channel(os.environ.get("AGENTSTEP_SERVER", "127.0.0.1:9090")) as channel:
        try:
            run = await agent_pb2_grpc.AgentServiceStub(channel).RunAgent(request, metadata=key)
        except grpc.aio.AioRpcError as error:
            final = error.code() not in TRANSIENT
            raise ApplicationError(str(error.details()), type=error.code().name, non_retryable=final) from error
    if run.state == run_pb2.STATE_WAITING:
        raise ApplicationError(f"run {run.id} waits for a decision", type="WAITING")
    if run.state != run_pb2.STATE_SUCCEEDED:
        # A retry would only get the same failed run.
        raise ApplicationError(run.error.message, type=run.error.reason, non_retryable=True)
    return str(json.loads(run.output, parse_float=Decimal)["structured"]["total"])


@workflow.defn
class ReadInvoice:
    @workflow.run
    async def run(self, text: str) -> str:
        return await workflow.execute_activity(read_total, text, start_to_close_timeout=timedelta(minutes=5))


async def main(client: Client, text: str) -> str:
    async with Worker(client, task_queue=QUEUE, workflows=[ReadInvoice], activities=[read_total]):
        return await client.execute_workflow(ReadInvoice.run, text, id=str(uuid.uuid4()), task_queue=QUEUE)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: temporal_step.py TEXT")
    with asyncio.Runner() as runner:
        temporal = runner.run(Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233")))
        print("total", runner.run(main(temporal, sys.argv[1])))
