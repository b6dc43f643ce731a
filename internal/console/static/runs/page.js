// One run: what became of it, its timeline, and the row that is selected.
import { get, path } from "../lib/api.js";
import { debounced, fill, h } from "../lib/dom.js";
import { plural, runName, shortId, when, word } from "../lib/format.js";
import { readEvents, watch } from "../lib/live.js";
import { flowHref, queryString } from "../lib/navigation.js";
import { badge, errorSlot, note, runLink, stateBadge } from "../ui/widgets.js";
import { runActions } from "./actions.js";
import { detail } from "./detail.js";
import { failureNote } from "./failure.js";
import { Journal } from "./journal.js";
import { timeline } from "./timeline.js";

/** @param {Visit} visit */
export async function page({ name: id, signal }) {
	const journal = new Journal();
	// The Run is read last, so that it is never older than the events.
	await readEvents(id, signal, (event) => journal.add(event));
	const readRun = () => get(path`/v1/runs/${id}`, {}, signal);
	/** @type {Run} */
	let run = await readRun();

	const [header, pane, errors] = [h("div.stack.tight"), h("div.card.pane.stack"), errorSlot()];
	let selected = journal.root;
	let drawn = -1;
	const rows = timeline(journal.root, (row) => {
		selected = row;
		drawDetail();
		pane.scrollTop = 0;
	});
	function drawDetail() {
		drawn = selected.revision;
		fill(pane, detail(selected, run));
	}
	const drawHeader = () => fill(header, heading(run, journal.sequence, runActions(run, journal, errors)), outcome(run));
	const reread = debounced(50, () =>
		readRun().then((latest) => {
			run = latest;
			drawHeader();
			if (selected === journal.root) drawDetail();
		}, errors.show),
	);
	/** @param {RunEvent[]} events */
	function take(events) {
		for (const event of events) journal.add(event);
		rows.refresh();
		if (selected.revision !== drawn) drawDetail();
		if (run.state === "STATE_QUEUED" || events.some((event) => event.runWaiting || event.runResumed || event.runEnded)) reread();
	}

	drawHeader();
	rows.select(mostTelling(journal, run));
	if (journal.root.end === undefined) watch(id, journal.sequence, signal, take, errors.show);
	return h("div.page.full", header, errors.node, h("div.split.run", rows.node, pane));
}

/** The row to open on: where the run failed or waits, or else its first answer. @param {Journal} journal @param {Run} run */
function mostTelling(journal, run) {
	const place = run.error ?? run.pending[0];
	const pass = place && journal.pass(place);
	const call = pass?.children.findLast((row) => row.kind === "call");
	const isCause = run.error?.reason === "TOOL_ERROR" || (call?.tone !== "good" && call?.last("toolReturned")?.childRun);
	return (isCause ? call : undefined) ?? pass ?? journal.root.children.find((row) => row.last("promptResolved")) ?? journal.root;
}

/** @param {Run} run @param {number} events @param {Child} actions */
function heading(run, events, actions) {
	/** @type {[string, string][]} */
	const related = [
		["child of", run.parent],
		["handles", run.handles],
	];
	return h(
		"div.row.spread",
		h(
			"div.row",
			h("h1", run.flowVersion ? h("a", { href: flowHref(run.flow) }, run.flow) : runName(run)),
			run.flowVersion > 0 && badge(`v${run.flowVersion}`),
			stateBadge(run.state),
			h("span.muted", h("span.mono", { title: run.id }, shortId(run.id)), ` · ${when(run.createTime)}`, run.endTime && ` · ${plural(events, "event")}`),
			related.map(([relation, id]) => id && h("span.muted", `· ${relation} `, runLink(id))),
		),
		h("div.row", actions),
	);
}

/** @param {Run} run */
function outcome(run) {
	if (run.error) return failureNote(run.error, run.handler && h("span", "Handled by run ", runLink(run.handler)));
	const [first, ...others] = run.pending;
	if (!first) return false;
	const asking = run.pending.find(({ kind }) => kind !== "KIND_TIMER");
	const inbox = asking && h("a", { href: `#/inbox${queryString({ run: asking.run || run.id })}` }, "Decide in the inbox");
	return note(
		"warn",
		h("div.row", h("b", `Waiting in “${first.step}”: ${word(first.kind)}`), others.length > 0 && `and ${others.length} more`, inbox),
		h("p", first.message),
	);
}
