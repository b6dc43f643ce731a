// What can be done to a run: cancel it, run it again, replay it.
import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { money, placeName, plural } from "../lib/format.js";
import { parse, pretty } from "../lib/json.js";
import { runHref } from "../lib/navigation.js";
import { diffBlock } from "../ui/values.js";
import { action, checkbox, dialog, errorSlot, field, note, section, stateBadge, textBox } from "../ui/widgets.js";

/** @param {Run} run @param {import("./journal.js").Journal} journal @param {{show: (error?: unknown) => void}} errors */
export function runActions(run, journal, errors) {
	const started = journal.root.last("runStarted");
	const cancel = () => (confirm("Cancel this run? Writes that were sent are not undone.") ? post(path`/v1/runs/${run.id}:cancel`) : undefined);
	return [
		!run.endTime && action("Cancel run", errors, cancel, "danger"),
		["STATE_SUCCEEDED", "STATE_FAILED", "STATE_WAITING"].includes(run.state) && h("button", { onclick: () => replayDialog(run) }, "Replay…"),
		started && h("button", { onclick: () => runAgainDialog(run, started) }, "Run again…"),
	];
}

/** @param {Run} run @param {RunStarted} started */
function runAgainDialog(run, started) {
	const [input, errors] = [textBox("textarea.mono", "Input", pretty(started.input === undefined ? {} : started.input)), errorSlot()];
	let latest = false;
	async function start() {
		const { review: _, ...labels } = started.labels;
		const next = await startLike(run, started, latest, { input: parse(input.value), labels });
		location.hash = runHref(next.id);
	}
	dialog(
		"Run again",
		note(
			run.wrote ? "warn" : "plain",
			run.wrote ? "This run sent a write. A new run will send its own." : "This starts a new run, which calls models and tools.",
		),
		field("Input", input),
		run.flowVersion > 0 &&
			checkbox(`Use the latest version, in place of v${run.flowVersion}`, latest, (checked) => {
				latest = checked;
			}),
		errors.node,
		h("div.row", action("Start run", errors, start, "primary")),
	);
}

/** @param {Run} run @param {RunStarted} started @param {boolean} latest @param {{input: Json, labels: Names}} body @returns {Promise<Run>} */
async function startLike(run, { connections, message, steps, workspace }, latest, body) {
	if (run.flowVersion) return post(path`/v1/flows/${latest ? run.flow : `${run.flow}@${run.flowVersion}`}:start`, { ...body, connections, message });
	// What is not stored is only in the plan that the run pinned.
	/** @type {Flow} */
	const flow = parse((await get(path`/v1/runs/${run.id}:export`)).plan).flow;
	if (flow.name) return post(path`/v1/flows/${flow.name}:start`, { ...body, connections, message, flow });
	const [{ name, agent }] = flow.steps;
	if (!agent) throw new Error("Only a flow or an agent step can be run again from here.");
	return post("/v1/agents:start", { ...body, name, step: agent, steps, workspace });
}

/** @param {Run} run */
function replayDialog(run) {
	const options = { latest: false, live: false };
	const [result, errors] = [h("div.stack"), errorSlot()];
	async function replay() {
		fill(result);
		fill(result, comparison(await post(path`/v1/runs/${run.id}:replay`, { live: options.live, latest: options.latest || undefined })));
	}
	dialog(
		"Replay",
		h("p.muted", "Takes the run through the engine again on its recorded results. No tool is called, and nothing is stored."),
		run.flowVersion > 0 && checkbox("On the latest version of the flow", false, (latest) => Object.assign(options, { latest })),
		checkbox("Ask the models again, and pay for it", false, (live) => Object.assign(options, { live })),
		h("div.row", action("Replay", errors, replay, "primary")),
		errors.node,
		result,
	);
}

/** @param {{matches: boolean, differences: Difference[], omitted: number, run: Run, cost?: Cost}} replay */
function comparison({ matches, differences, omitted, run, cost }) {
	/** @param {Difference} difference */
	function one(difference) {
		const { within, field, message, recorded, replayed } = difference;
		const bare = typeof recorded === "string" && typeof replayed === "string";
		const [before, after] = [recorded, replayed].map((value) => (bare || value === undefined ? (value ?? "") : pretty(value)));
		const title = [...within, placeName(difference) || "The run", field].filter(Boolean).join(" › ");
		return section(title, [message && h("p", message), (before || after) && diffBlock(before, after)]);
	}
	const verdict = matches ? "Matches the recording." : `Diverges, with ${plural(differences.length + omitted, "difference")} (− recorded, + replayed).`;
	return [note(matches ? "plain" : "warn", h("div.row", h("b", verdict), "The replay:", stateBadge(run.state), money(cost))), differences.map(one)];
}
