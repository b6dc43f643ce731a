// The list of runs, which keeps itself up to date.
import { get, list } from "../lib/api.js";
import { debounced, fill, h } from "../lib/dom.js";
import { duration, elapsed, money, runName, tokens, when, word } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { remember, runHref } from "../lib/navigation.js";
import { periods, since } from "../lib/periods.js";
import { badge, chips, empty, errorSlot, meter, runLink, select, stateBadge, table, textBox } from "../ui/widgets.js";
import { plainReason } from "./failure.js";

const states = ["queued", "running", "waiting", "succeeded", "failed", "cancelled"];

/** @param {Visit} visit */
export async function page({ query, signal }) {
	/** @type {Names} */
	const filter = { flow: "", state: "", period: "", labels: "", parent: "", ...Object.fromEntries(query) };
	const [body, pager, errors] = [h("div.card"), h("div.row"), errorSlot()];
	/** @type {string[]} The token of each page after the first, up to the one shown. */
	let trail = [];
	let asked = 0;
	let shown = "";

	async function load() {
		const { flow, state, parent, period } = filter;
		const labels = filter.labels
			.split(",")
			.filter((pair) => pair.trim())
			.map((pair) => pair.split(/=(.*)/).map((part) => part.trim()));
		const mine = ++asked;
		if (labels.some(([, value]) => value === undefined)) {
			shown = "";
			fill(body, empty("Write each label as key=value", "Put commas between several."));
			fill(pager);
			return;
		}
		const found = await get(
			"/v1/runs",
			{
				flow,
				state,
				parent,
				startTime: since(period),
				pageToken: trail.at(-1),
				...Object.fromEntries(labels.map(([key, value]) => [`labels[${key}]`, value])),
			},
			signal,
		);
		// Drawing the same again would only drop the reader's focus and selection.
		const latest = JSON.stringify([found, filter, trail]);
		if (mine !== asked || latest === shown) return;
		shown = latest;
		fill(body, found.runs.length ? runsTable(found.runs) : nothing(Object.values(filter).some(Boolean)));
		fill(
			pager,
			trail.length > 0 && h("button", { onclick: () => turnTo(trail.slice(0, -1)) }, "Newer"),
			found.nextPageToken && h("button", { onclick: () => turnTo([...trail, found.nextPageToken]) }, "Older"),
		);
	}
	/** @param {string[]} tokens */
	function turnTo(tokens) {
		trail = tokens;
		load().then(() => errors.show(), errors.show);
	}
	const reload = debounced(120, () => turnTo([]));
	/** @param {string} key */
	const setter = (key) => (/** @type {string} */ value) => {
		filter[key] = value;
		remember(filter);
		reload();
	};

	const [flows] = await Promise.all([list("/v1/flows", "flows", { signal }).catch((error) => errors.show(error) ?? []), load()]);
	poll(signal, load, errors.show);
	const filters = h(
		"div.row",
		filter.parent && h("span", "Children of ", runLink(filter.parent)),
		select("Flow", [["", "All flows"], ...flows.map(({ name }) => name)], filter.flow, setter("flow")),
		select("State", [["", "Any state"], ...states], filter.state, setter("state")),
		select("Period", [["", "Any time"], ...periods], filter.period, setter("period")),
		textBox("input", "Labels", filter.labels, setter("labels"), "Labels: customer=17"),
	);
	return h("div.page", h("div.row.spread", h("h1", "Runs"), filters), errors.node, body, pager);
}

/** @param {boolean} filtered */
function nothing(filtered) {
	if (filtered) return empty("No run matches", h("a", { href: "#/runs" }, "Clear the filters"));
	return empty(
		"No runs yet",
		"Send a step to ",
		h("code", "POST /v1/agents:run"),
		", or try one under ",
		h("a", { href: "#/flows" }, "Flows"),
		". It will appear here as it starts.",
	);
}

/** @param {Run[]} runs */
function runsTable(runs) {
	/** @param {Run} run */
	const remark = ({ error, pending: [first] }) =>
		error ? h("span", { title: error.message }, plainReason(error.reason)) : first && `Waits: ${word(first.kind)}`;
	return table(runs, [
		["State", (run) => stateBadge(run.state), "fit"],
		[
			"Flow",
			(run) =>
				h(
					"span.row",
					h("a.strong", { href: runHref(run.id) }, runName(run)),
					run.flowVersion > 0 && h("span.muted", `v${run.flowVersion}`),
					run.parent && badge("child"),
					run.handles && badge("handler"),
				),
		],
		["Notes", (run) => h("span.row", remark(run), chips(run.labels))],
		["Confidence", (run) => run.confidence !== undefined && meter(run.confidence), "num"],
		["Time", (run) => run.endTime && duration(elapsed(run)), "num"],
		["Tokens", (run) => tokens(run.usage), "num"],
		["Cost", (run) => money(run.cost), "num"],
		["Started", (run) => when(run.createTime), "num"],
		["Run", (run) => runLink(run.id), "num"],
	]);
}
