// Tries a draft on a sample input, and shows the answer as it is written.
import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, elapsed, money, tokens } from "../lib/format.js";
import { isContainer, parse, pretty } from "../lib/json.js";
import { watch } from "../lib/live.js";
import { runHref } from "../lib/navigation.js";
import { confidenceTable } from "../runs/confidence.js";
import { failureNote } from "../runs/failure.js";
import { Journal } from "../runs/journal.js";
import { sourcesView } from "../runs/sources.js";
import { valueBlock } from "../ui/values.js";
import { action, errorSlot, field, note, section, stateBadge, textBox } from "../ui/widgets.js";
import { stepsOf } from "./tree.js";

/** @typedef {{input: Json, steps: Json}} Sample */

/** The data of the flow's latest run, or else a blank of its input schema. @param {Flow} flow @returns {Promise<Sample>} */
export async function latestSample(flow) {
	const [latest] = (await get("/v1/runs", { flow: flow.name, pageSize: 1 })).runs;
	if (!latest) return { input: blank(flow.inputSchema ?? { type: "object" }), steps: {} };
	const [run, { events }] = await Promise.all([get(path`/v1/runs/${latest.id}`), get(path`/v1/runs/${latest.id}/events`, { pageSize: 1 })]);
	return { input: events[0].runStarted.input ?? {}, steps: run.steps ?? {} };
}

/** @param {Json} schema @returns {Json} */
function blank(schema) {
	if (isContainer(schema?.properties)) return Object.fromEntries(Object.entries(schema.properties).map(([key, inner]) => [key, blank(inner)]));
	return { object: {}, array: [], number: 0, integer: 0, boolean: false }[String(schema?.type)] ?? "";
}

/**
 * @param {import("./draft.js").Draft} draft @param {Step} step @param {Sample} sample
 * @param {Map<string, string>} typed What was typed as samples, which outlives this view. @param {AbortSignal} signal
 */
export function trial(draft, step, sample, typed, signal) {
	const names = stepsOf(draft.flow ?? { steps: [] }).map((one) => one.step.name);
	const earlier = names.slice(0, names.indexOf(step.name));
	/** @type {(key: string, label: string, value: Json) => ReturnType<typeof textBox>} */
	const box = (key, label, value) => textBox("textarea.mono", label, typed.get(key) ?? pretty(value), (text) => typed.set(key, text));
	const input = box("", "Sample input", sample.input);
	const steps = box(step.name, "Earlier outputs", Object.fromEntries(Object.entries(sample.steps).filter(([name]) => earlier.includes(name))));
	const [result, errors] = [h("div.stack"), errorSlot()];
	let watching = new AbortController();

	/** @param {boolean} whole */
	async function start(whole) {
		watching.abort();
		watching = new AbortController();
		fill(result);
		const flow = await draft.valid();
		const body = { input: parse(input.value), labels: { trial: "console" } };
		const started = whole
			? post(path`/v1/flows/${flow.name}:start`, { ...body, flow })
			: post("/v1/agents:start", { ...body, name: step.name, step: step.agent, steps: parse(steps.value) });
		await showRun(await started, step.name, result, errors, AbortSignal.any([signal, watching.signal]));
	}
	return [
		h("h3", "Try it"),
		field("Sample input", input),
		step.agent && earlier.length > 0 && h("details", h("summary", "Outputs of earlier steps"), steps),
		h(
			"div.row",
			step.agent && action("Try this step", errors, () => start(false), "accent"),
			action("Try the whole flow", errors, () => start(true)),
		),
		h("span.help", "A trial is a real run of the draft: it calls models and tools, writes included."),
		errors.node,
		result,
	];
}

/** Returns once the run has ended or waits. @param {Run} run @param {string} step @param {HTMLElement} node @param {ReturnType<typeof errorSlot>} errors @param {AbortSignal} signal */
async function showRun(run, step, node, errors, signal) {
	const [journal, progress, settled] = [new Journal(), h("div.stack.tight"), new AbortController()];
	const head = (/** @type {Child} */ more) => h("div.row", stateBadge(run.state), more, h("a", { href: runHref(run.id), target: "_blank" }, "Open the run"));
	fill(node, head(action("Stop", errors, () => post(path`/v1/runs/${run.id}:cancel`), "quiet")), progress);
	/** @param {RunEvent[]} events */
	function take(events) {
		for (const event of events) journal.add(event);
		const rows = journal.root.flat().slice(1);
		fill(
			progress,
			rows
				.slice(-12)
				.map((row) => [h(`div.row.${row.tone}`, h("i.dot"), row.title, h("span.muted", row.remark)), row.writing && h("pre.writing", row.writing)]),
		);
		if (events.some((event) => event.runWaiting)) settled.abort();
	}
	await watch(run.id, 0, AbortSignal.any([signal, settled.signal]), take, errors.show);
	if (signal.aborted) return;
	run = await get(path`/v1/runs/${run.id}`);
	const pass = journal.pass({ step, iterations: [] });
	const output = pass?.last("promptResolved") && pass.last("stepEnded")?.output;
	const answer = output?.structured ?? (output?.content || undefined);
	const sources = pass && sourcesView(pass, output?.confidence);
	fill(
		node,
		head(h("span.muted", [duration(elapsed(run)), tokens(run.usage) && `${tokens(run.usage)} tokens`, money(run.cost)].filter(Boolean).join(" · "))),
		run.error && failureNote(run.error),
		run.pending.map(({ message }) => note("warn", message, " ", h("a", { href: `#/inbox?run=${run.id}`, target: "_blank" }, "Decide in the inbox"))),
		output?.warnings.map((/** @type {string} */ text) => note("warn", text)),
		section(pass?.tone === "bad" ? "Answer, not accepted" : "Answer", valueBlock(answer)),
		run.flow && section("The flow's output", valueBlock(run.output)),
		sources && [output?.confidence && section("Confidence", confidenceTable(output.confidence, answer, sources.focus)), sources.node],
	);
}
