// One item of the inbox: the source on one side, and the decision on the other.
import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { placeName, when } from "../lib/format.js";
import { isContainer, parse } from "../lib/json.js";
import { readEvents } from "../lib/live.js";
import { confidenceSummary } from "../runs/confidence.js";
import { Journal } from "../runs/journal.js";
import { sourcesView } from "../runs/sources.js";
import { inputBlocks, textBlock, valueBlock } from "../ui/values.js";
import { action, errorSlot, facts, field, runLink, section, textBox } from "../ui/widgets.js";
import { answerEditor } from "./answer.js";

/** @typedef {(label: string, kind: string, body: () => {decision?: string, value?: Json}) => HTMLElement} Button */
/** @typedef {(pending: Pending, button: Button, focus: (field: string) => void) => {form: Child, buttons: Child}} Form */

/** @type {Form} */
function accepting(pending, button, focus) {
	const subject = pending.arguments ?? pending.value;
	const editor = subject === undefined ? undefined : answerEditor(subject, pending.confidence, focus);
	const isAudit = pending.kind === "audit";
	const label = isAudit ? "Confirm" : "Approve";
	const accept = button(label, "primary", () => ({ decision: isAudit ? undefined : "approve", value: editor?.changed() ? editor.value() : undefined }));
	editor?.node.addEventListener("input", () => {
		accept.textContent = editor.changed() ? `${label} with changes` : label;
	});
	return { form: [pending.confidence && confidenceSummary(pending.confidence), editor?.node], buttons: [accept, !isAudit && reject(button)] };
}

/** @param {Button} button */
const reject = (button) => button("Reject", "danger", () => ({ decision: "reject" }));

/** @type {Form} */
function answering(pending, button) {
	const reply = textBox("textarea", "Reply", "");
	const choices = pending.choices?.map((choice) => button(choice, "plain", () => ({ decision: "answer", value: choice })));
	return {
		form: [h("div.row", choices), field("Reply", reply)],
		buttons: [button("Send", "primary", () => ({ decision: "answer", value: reply.value })), reject(button)],
	};
}

/** No button is the primary one, so that no shortcut can settle a payment. @type {Form} */
function settling(pending, button) {
	const result = textBox("textarea.mono", "Result", "{}");
	return {
		form: [
			section("Arguments", valueBlock(pending.arguments)),
			field("Result", result, "Look the call up in the other system. If it took effect, give its result as JSON."),
		],
		buttons: [
			button("It took effect", "plain", () => ({ decision: "answer", value: parse(result.value) })),
			button("It did not: send again", "plain", () => ({ decision: "retry" })),
			button("Fail the step", "danger", () => ({ decision: "fail" })),
		],
	};
}

/** @type {Record<string, Form>} */
const forms = { KIND_APPROVAL: accepting, KIND_REVIEW: accepting, audit: accepting, KIND_QUESTION: answering, KIND_UNKNOWN_OUTCOME: settling };

/** @param {Journal} journal @returns {Pending} */
function auditOf(journal) {
	const event = journal.root.children.flatMap((pass) => pass.events).find(({ stepEnded }) => stepEnded?.audit);
	if (!event) throw new Error("This run has the label review=wanted, but none of its answers was drawn for an audit.");
	const { structured, content, confidence } = event.stepEnded?.output ?? {};
	const message = "This answer passed its gate. Your verdict is kept as a label, and the run stays as it is.";
	return { id: "", kind: "audit", step: event.step, iterations: event.iterations, message, value: structured ?? content, confidence };
}

/** A label is laid over the answer, so a field that was removed has to be sent as null. @param {Json} value @param {Json} answer @returns {Json} */
function withRemovals(value, answer) {
	if (![value, answer].every((one) => isContainer(one) && !Array.isArray(one))) return value;
	for (const key of Object.keys(answer)) value[key] = key in value ? withRemovals(value[key], answer[key]) : null;
	return value;
}

/** @param {Journal} journal @param {Pending} pending @param {Run} run */
function sourceOf(journal, pending, run) {
	// What a child run asks comes with the parent's step, so the child's own is looked up.
	const asking =
		pending.run && journal.root.flat().find((row) => row.end === undefined && pending.id.endsWith(`/${row.last("decisionRequested")?.pending.id}`))?.parent;
	const pass = asking || journal.pass(pending);
	if (pass?.last("promptResolved")) return sourcesView(pass, pending.confidence);
	const started = journal.root.last("runStarted");
	const earlier = journal.root.children.filter((row) => (row.last("stepEnded")?.output ?? null) !== null).slice(-5);
	const answer = (/** @type {Json} */ output) => (output?.agentId ? (output.structured ?? output.content) : output);
	const node = h(
		"div.stack",
		section("Message", started?.message && textBlock(started.message)),
		section(`Input of ${pending.run ? "the child run" : run.flow || "the run"}`, inputBlocks(started?.input)),
		earlier.map((row) => section(row.title, valueBlock(answer(row.last("stepEnded")?.output)))),
	);
	return { node, focus: () => {} };
}

/**
 * @param {import("./page.js").Item} item @param {Caller | null} who @param {AbortSignal} signal
 * @param {(sending: Promise<Run>) => Promise<void>} decide
 */
export async function itemView({ run, pending: given }, who, signal, decide) {
	const journal = new Journal();
	await readEvents(given?.run || run.id, signal, (event) => journal.add(event));
	const pending = given ?? auditOf(journal);
	const [source, errors] = [sourceOf(journal, pending, run), errorSlot()];
	const by = textBox("input", "Your name", sessionStorage.getItem("name") ?? "", (name) => sessionStorage.setItem("name", name));
	by.oninput = (event) => event.stopPropagation(); // it is stored, so it is no unsaved edit
	const comment = textBox("input", "Comment", "");
	/** @param {ReturnType<Parameters<Button>[2]>} body */
	function send(body) {
		const signed = { ...body, by: who ? undefined : by.value, comment: comment.value };
		if (given) return post(path`/v1/runs/${run.id}:resume`, { ...signed, pendingId: pending.id });
		return post(path`/v1/runs/${run.id}:label`, {
			...signed,
			value: withRemovals(body.value, pending.value),
			step: pending.step,
			iterations: pending.iterations,
		});
	}
	const render = forms[pending.kind];
	if (!render) throw new Error(`The console cannot decide a ${pending.kind}.`);
	const { form, buttons } = render(pending, (label, kind, body) => action(label, errors, () => decide(send(body())), kind), source.focus);
	const about = facts([
		["Run", runLink(run.id)],
		["Child run", pending.run && runLink(pending.run)],
		["Tool", pending.tool],
		["Account", pending.connection],
		["Idempotency key", pending.idempotencyKey && h("span.mono", pending.idempotencyKey)],
		["Approvers", pending.approvers?.join(", ")],
		["Expires", pending.expireTime && when(pending.expireTime)],
	]);
	const footer = h("div.stack.tight.footer", errors.node, h("div.columns", !who && field("Your name", by), field("Comment", comment)), h("div.row", buttons));
	return h(
		"div.split.item",
		h("div.card.pane", source.node),
		h("div.card.decision", h("div.pane.stack", h("h3", placeName(pending)), h("p", pending.message), about, form), footer),
	);
}
