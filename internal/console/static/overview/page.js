// How runs have gone, in all and by flow.
import { list } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, duration, elapsed, money, plural, runName, score, when, word } from "../lib/format.js";
import { queryString, remember } from "../lib/navigation.js";
import { periods, since } from "../lib/periods.js";
import { plainReason } from "../runs/failure.js";
import { empty, later, meter, note, scoreTone, select, stateTone, table } from "../ui/widgets.js";
import { columnPlot, rankPlot } from "./plots.js";

const mostRuns = 5000;
const columns = 24;

/** @param {Visit} visit */
export async function page({ query, signal }) {
	const filter = { flow: query.get("flow") ?? "", period: query.get("period") ?? "24" };
	const body = h("div");
	/** @param {Partial<typeof filter>} change */
	function draw(change) {
		remember(Object.assign(filter, change));
		fill(body, later(report({ ...filter }, signal)));
	}
	const flows = await list("/v1/flows", "flows", { signal });
	draw({});
	const filters = h(
		"div.row",
		select("Flow", [["", "All flows"], ...flows.map(({ name }) => name)], filter.flow, (flow) => draw({ flow })),
		select("Period", periods, filter.period, (period) => draw({ period })),
	);
	return h("div.page", h("div.row.spread", h("h1", "Overview"), filters), body);
}

/** @param {Run[]} runs @param {(run: Run) => string} keyOf The largest group comes first. */
const groups = (runs, keyOf) => [...Map.groupBy(runs, keyOf)].sort((a, b) => b[1].length - a[1].length);

/** @param {number[]} values @param {number} share */
const quantile = (values, share) => values.toSorted((a, b) => a - b).at(Math.max(0, Math.ceil(values.length * share) - 1));

/** @param {Run[]} runs */
function measure(runs) {
	const decided = runs.filter(({ state }) => state === "STATE_SUCCEEDED" || state === "STATE_FAILED");
	const scores = runs.flatMap(({ confidence }) => (confidence === undefined ? [] : Number(confidence)));
	const times = decided.map(elapsed);
	return {
		ended: decided.length,
		failed: decided.filter(({ state }) => state === "STATE_FAILED"),
		cost: { usd: runs.reduce((sum, { cost }) => sum + Number(cost?.usd ?? 0), 0), complete: runs.every(({ cost }) => cost?.complete !== false) },
		median: quantile(times, 0.5),
		slow: quantile(times, 0.95),
		scores,
		confidence: quantile(scores, 0.5),
	};
}

/** @param {number} [ms] */
const time = (ms) => (ms === undefined ? "–" : duration(ms));

/** @param {ReturnType<typeof measure>} measured */
const failures = ({ failed, ended }) => (ended ? `${((100 * failed.length) / ended).toFixed(1)}%` : "–");

/** @param {{flow: string, period: string}} filter @param {AbortSignal} signal */
async function report({ flow, period }, signal) {
	const startTime = since(period) ?? since("24") ?? "";
	const found = await list("/v1/runs", "runs", { query: { flow, startTime, pageSize: 1000 }, signal, most: mostRuns });
	// A parent's cost includes its children's.
	/** @type {Run[]} */
	const runs = found.filter((/** @type {Run} */ run) => run.labels.trial !== "console" && (flow || !run.parent));
	if (!runs.length)
		return h("div.card", empty("No runs in this period", "Choose a longer one, or open ", h("a", { href: "#/flows" }, "Flows"), " to write and try a step."));
	const start = Date.parse(found.more ? found.at(-1).createTime : startTime);
	const all = measure(runs);
	/** @type {(title: string, value: Child, more: Child) => HTMLElement} */
	const tile = (title, value, more) => h("div.card.tile", h("h4", title), h("b", value), h("span.muted", more));
	return [
		found.more && note("warn", `These figures are of the newest ${count(found.length)} runs, since ${when(start)}. The period has more.`),
		h(
			"div.tiles",
			tile("Runs", count(runs.length), `${count(runs.filter(({ state }) => state === "STATE_WAITING").length)} waiting`),
			tile("Failed", failures(all), `${count(all.failed.length)} of ${count(all.ended)} that finished`),
			tile("Cost", money(all.cost) || "$0", all.cost.complete ? "estimated from tokens" : "some calls have no price"),
			tile("Median time", time(all.median), `95% within ${time(all.slow)}`),
			tile("Median confidence", all.confidence === undefined ? "–" : score(all.confidence), plural(all.scores.length, "scored run")),
		),
		h("div.plots", overTime(runs, start), confidencePlot(all.scores), failurePlot(all.failed)),
		h("div.card", byFlow(runs, period)),
	];
}

/** @param {Run[]} runs @param {number} start */
function overTime(runs, start) {
	const width = (Date.now() - start) / columns;
	const slices = Map.groupBy(runs, ({ createTime }) => Math.max(0, Math.min(columns - 1, Math.floor((Date.parse(createTime) - start) / width))));
	const ends = [when(start).replace(/:\d\d$/, ""), "now"];
	/** @param {(runs: Run[]) => import("./plots.js").Part[]} parts */
	const series = (parts) => Array.from({ length: columns }, (_, i) => ({ label: `From ${when(start + i * width)}`, parts: parts(slices.get(i) ?? []) }));
	/** @param {Run[]} some */
	const states = (some) =>
		groups(some, ({ state }) => state)
			.sort(([a], [b]) => b.localeCompare(a))
			.map(([state, same]) => ({ name: word(state), tone: stateTone(state), value: same.length }));
	/** @param {Run[]} some @returns {import("./plots.js").Part[]} */
	function latency(some) {
		const { median = 0, slow = 0 } = measure(some);
		return [
			{ name: "median", tone: "busy", value: median },
			{ name: "95th percentile", tone: "plain", value: slow - median, shown: slow },
		];
	}
	return [
		columnPlot("Runs", series(states), count, ends),
		columnPlot(
			"Cost",
			series((some) => [{ name: "cost", tone: "busy", value: measure(some).cost.usd }]),
			(usd) => money({ usd, complete: true }),
			ends,
		),
		columnPlot("Time from start to end", series(latency), duration, ends),
	];
}

/** @param {number[]} scores */
function confidencePlot(scores) {
	const bins = Map.groupBy(scores, (value) => Math.min(19, Math.floor(value * 20 + 1e-9)));
	const series = Array.from({ length: 20 }, (_, i) => {
		const tone = scoreTone(i / 20);
		return {
			label: `${score(i / 20)} to ${score((i + 1) / 20)}`,
			parts: [{ name: tone === "good" ? "HIGH" : tone === "warn" ? "MED" : "LOW", tone, value: bins.get(i)?.length ?? 0 }],
		};
	});
	return columnPlot("Runs by lowest confidence", series, count, ["0", "1"]);
}

/** @param {Run[]} failed */
const failurePlot = (failed) =>
	rankPlot(
		"Why runs failed",
		groups(failed, ({ error }) => error?.reason ?? "").map(([reason, runs]) => [plainReason(reason), runs.length]),
		"No run failed.",
	);

/** @param {Run[]} runs @param {string} period */
function byFlow(runs, period) {
	const rows = groups(runs, ({ flow }) => flow).map(([flow, own]) => ({ flow, name: runName(own[0]), runs: own.length, ...measure(own) }));
	/** @type {(flow: string, text: string, state?: string) => Child} */
	const link = (flow, text, state) => (flow ? h("a", { href: `#/runs${queryString({ flow, period, state })}` }, text) : text);
	return table(rows, [
		["Flow", ({ flow, name }) => h("b", link(flow, name))],
		[
			"Most common failure",
			({ flow, failed }) => failed.length > 0 && link(flow, plainReason(groups(failed, ({ error }) => error?.reason ?? "")[0][0]), "failed"),
		],
		["Runs", (row) => count(row.runs), "num"],
		["Failed", failures, "num"],
		["Cost", ({ cost }) => money(cost), "num"],
		["Median time", ({ median }) => time(median), "num"],
		["95th percentile", ({ slow }) => time(slow), "num"],
		["Median confidence", ({ confidence }) => meter(confidence), "num"],
	]);
}
