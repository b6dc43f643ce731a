// All that is known of one row of a timeline.
import { stepsOf } from "../flows/tree.js";
import { get, list, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, money, runName, when, word } from "../lib/format.js";
import { flowHref, queryString } from "../lib/navigation.js";
import { inputBlocks, markedBlock, textBlock, valueBlock } from "../ui/values.js";
import { chips, facts, later, note, runLink, section, stateBadge, table } from "../ui/widgets.js";
import { confidenceTable } from "./confidence.js";
import { failureNote } from "./failure.js";
import { attachmentView, sourcesView, unresolvedMarks } from "./sources.js";

/** @typedef {import("./journal.js").Row} Row */

/** @param {Row} row @param {Run} run @returns {Child} */
export function detail(row, run) {
	const views = { run: runDetail, step: stepDetail, round: roundDetail, call: callDetail, decision: decisionDetail };
	const editable = row.kind === "step" && run.flowVersion > 0 && h("a", { href: flowHref(run.flow, { step: row.events[0]?.step }) }, "Edit this step");
	return [h("div.row.spread", h("h3", row.title), editable), views[row.kind](row, run)];
}

/** @param {Row} row @returns {[string, Child][]} */
function spending({ start, end, usage, cost }) {
	const cached = usage.cachedTokens ? ` (${count(usage.cachedTokens)} cached)` : "";
	return [
		["Time", end !== undefined && duration(end - start)],
		["Tokens", usage.totalTokens > 0 && `${count(usage.promptTokens)} in${cached}, ${count(usage.completionTokens)} out`],
		["Cost", money(cost)],
	];
}

/** @param {string[]} [texts] */
const warnings = (texts) => texts?.map((text) => note("warn", text));

/** @param {Row} row */
function verdict(row) {
	const label = row.last("runLabelled");
	const title = `${label?.corrected ? "Corrected" : "Confirmed"} by ${label?.by || "a person"}`;
	return label && section(title, [label.comment && h("p", label.comment), valueBlock(label.expected)]);
}

/** @param {Row} row @param {Run} run */
function runDetail(row, run) {
	const started = row.last("runStarted");
	return [
		facts([
			...spending(row),
			["Id", h("span.mono", run.id)],
			["Request id", run.requestId],
			["Roles", run.roles.join(", ")],
			["Accounts", chips(started?.connections ?? {})],
			["Labels", chips(run.labels)],
		]),
		section("Output", valueBlock(run.output)),
		verdict(row),
		section("Input", inputBlocks(started?.input)),
		section("Message", started?.message && textBlock(started.message)),
		section("Earlier steps, from the caller", valueBlock(started?.steps)),
		later(childRuns(run)),
	];
}

/** @param {Run} run */
async function childRuns(run) {
	const children = await list("/v1/runs", "runs", { query: { parent: run.id }, most: 1 });
	/** @type {Run[]} */
	const runs = children;
	const all = children.more && h("a", { href: `#/runs${queryString({ parent: run.id })}` }, "All child runs");
	return (
		runs.length > 0 &&
		section("Child runs", [
			table(runs, [
				["Run", ({ id }) => runLink(id)],
				["Flow", runName],
				["State", ({ state }) => stateBadge(state)],
			]),
			all,
		])
	);
}

/** @param {Row} row @param {Run} run */
function stepDetail(row, run) {
	const [started, prompt, ended] = [row.last("stepStarted"), row.last("promptResolved"), row.last("stepEnded")];
	const output = prompt ? ended?.output : undefined;
	const review = row.children.map((child) => child.last("decisionRequested")?.pending).find((pending) => pending?.confidence);
	/** @type {Confidence | undefined} */
	const confidence = output?.confidence ?? review?.confidence;
	const answer = output?.structured ?? (output?.content || undefined);
	const sources = sourcesView(row, confidence);
	const ownFailure = ended?.error?.step === row.events[0]?.step ? ended?.error : undefined;
	return [
		facts([
			...spending(row),
			["Model", prompt && `${output?.model || prompt.model} at ${output?.provider || prompt.provider}`],
			["Role", output?.role],
			["Tools", prompt?.tools.join(", ")],
			["Accounts", chips(started?.connections ?? {})],
		]),
		ended?.error && ended.error.message !== run.error?.message && failureNote(ended.error),
		warnings(output?.warnings ?? prompt?.warnings ?? started?.warnings),
		ownFailure?.reason === "UNRESOLVED_REFERENCE" && later(unsentPrompt(ownFailure, run)),
		!prompt && ownFailure && section("The run's input", valueBlock(row.parent?.last("runStarted")?.input)),
		confidence && section("Confidence", confidenceTable(confidence, review?.value ?? answer, sources.focus)),
		sources.node,
		section("Subject", valueBlock(started?.subject)),
		section("Pinned arguments", valueBlock(started?.pinned)),
		section(ended?.error ? "Answer, not accepted" : "Output", valueBlock(prompt ? answer : ended?.output)),
		verdict(row),
		section("Printed", ended?.log && textBlock(ended.log)),
		output && h("details", h("summary", "The whole output"), valueBlock(output)),
	];
}

/** A step that fails on a reference stores no prompt, so this is the flow's own text. @param {Failure} failure @param {Run} run */
async function unsentPrompt(failure, run) {
	if (!run.flowVersion) return false;
	const flow = await get(path`/v1/flows/${run.flow}@${run.flowVersion}`);
	const agent = stepsOf(flow).find(({ step }) => step.name === failure.step)?.step.agent;
	const block = (text = "") =>
		text &&
		markedBlock(
			text,
			unresolvedMarks(text, (reference) => failure.message.includes(`{{${reference}}}`)),
		);
	return section("Prompt, as written; it was not sent", [block(agent?.systemPrompt), block(agent?.prompt)]);
}

/** @param {Row} row */
function roundDetail(row) {
	const reply = row.last("modelReplied");
	const text = reply ? reply.parts.map((part) => part.text ?? part.commentary ?? "").join("") : row.writing;
	return [
		facts([...spending(row), ["Model", reply && `${reply.model} at ${reply.provider}`], ["Stop", reply && word(reply.stop)]]),
		section(
			"The model was told",
			row.all("modelInstructed").map((told) => textBlock(told.text)),
		),
		row.all("modelFailed").map((failed) => note(failed.retrying ? "warn" : "bad", `${failed.provider}: ${failed.message}`)),
		warnings(reply?.warnings),
		reply?.refusal && note("bad", reply.refusal),
		section(reply ? "Reply" : "Writing…", text && textBlock(text)),
		row.children.map((call) => section(`Calls ${call.title}`, argumentsOf(call))),
	];
}

/** @param {Row} row */
function argumentsOf(row) {
	return valueBlock(row.last("toolCalled")?.arguments ?? row.asked?.arguments ?? row.asked?.malformedArguments);
}

/** @param {Row} row */
function callDetail(row) {
	const [called, returned] = [row.last("toolCalled"), row.last("toolReturned")];
	return [
		facts([
			...spending(row),
			["Outcome", returned && !returned.pending.length && word(returned.outcome)],
			["Account", called?.connection],
			["Effect", called && word(called.effect)],
			["HTTP status", returned?.httpStatus || ""],
			["Child run", returned?.childRun && runLink(returned.childRun)],
			["Idempotency key", called?.idempotencyKey && h("span.mono", called.idempotencyKey)],
		]),
		row.all("toolReturned").map((one) => one.error && note(one.retrying ? "warn" : "bad", one.error, one.retrying && " (tried again)")),
		returned?.repeated && note("plain", "This repeats a write that had succeeded. Nothing was sent, and the model got the first result."),
		section("Arguments", argumentsOf(row)),
		section("Result", valueBlock(returned?.result)),
		section("Files", returned?.attachments.map(attachmentView)),
	];
}

/** @param {Row} row */
function decisionDetail(row) {
	const [pending, decided] = [row.last("decisionRequested")?.pending, row.last("runResumed")];
	return [
		facts([
			...spending(row),
			["Decision", decided && word(decided.decision)],
			["By", decided?.by],
			["Comment", decided?.comment],
			["Approvers", pending?.approvers?.join(", ")],
			["Expires", !decided && pending?.expireTime && when(pending.expireTime)],
		]),
		h("p", pending?.message),
		section("Asked about", valueBlock(pending?.arguments ?? pending?.value)),
		section("Given", valueBlock(decided?.value)),
	];
}
