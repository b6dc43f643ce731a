// Reads an invoice with an agent step, then pays it through a flow that needs an approval.
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
// JSON.parse would round a 19-digit id.
import { type LosslessNumber, parse, stringify } from "lossless-json";
import { AgentService } from "./gen/agentstep/agent/v1/agent_pb.js";
import { Decision, type Run, State } from "./gen/agentstep/runs/v1/run_pb.js";
import { RunsService } from "./gen/agentstep/runs/v1/runs_pb.js";

function output<Shape>(run: Run): Shape {
	// A run that failed is an answer, not a gRPC error.
	if (run.state !== State.SUCCEEDED) {
		throw new Error(`${State[run.state]}: ${run.error?.reason} ${run.error?.message}`);
	}
	return parse(run.output) as Shape;
}

const [invoiceId, text] = process.argv.slice(2);
if (!invoiceId || !text) throw new Error("usage: client.js INVOICE_ID TEXT");

const server = process.env.AGENTSTEP_SERVER ?? "127.0.0.1:9090";
const transport = createGrpcTransport({ baseUrl: `http://${server}` });
const agent = createClient(AgentService, transport);
const runs = createClient(RunsService, transport);
const token = process.env.AGENTSTEP_TOKEN;
const key = token ? { headers: { authorization: `Bearer ${token}` } } : {};

const step = {
	prompt: "What is the total of this invoice?\n{{input.text}}",
	outputSchema: '[{"name": "total", "type": "number"}]',
};
const read = await agent.runAgent({ step, input: stringify({ text }) }, key);
const { total } = output<{ structured: { total: LosslessNumber } }>(read).structured;
console.log(`total ${total.value}`);

const input = stringify({ invoiceId: BigInt(invoiceId), total: total.value });
const { id } = await agent.startFlow({ name: "pay-invoice", input }, key);
for await (const { kind } of runs.watchRun({ id }, key)) {
	console.log(`event ${kind.case}`);
	if (kind.case !== "runWaiting") continue;
	for (const pending of kind.value.pending) {
		console.log(`approving ${pending.message}`);
		await agent.resumeRun({ id, pendingId: pending.id, decision: Decision.APPROVE }, key);
	}
}

const paid = output<{ invoiceId: LosslessNumber }>(await runs.getRun({ id }, key));
console.log(`paid ${paid.invoiceId.value}`);
