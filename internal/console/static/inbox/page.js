// Everything that waits for a person, one item at a time.
import { caller, get, pages, path } from "../lib/api.js";
import { fill, h, isTyping } from "../lib/dom.js";
import { count, placeName, runName, when, word } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { guardLeaving } from "../lib/navigation.js";
import { failureNote } from "../runs/failure.js";
import { badge, empty, errorSlot, errorText, later, note, runLink, stateBadge, stateTone } from "../ui/widgets.js";
import { itemView } from "./item.js";

/** @typedef {{key: string, run: Run, pending?: Pending}} Item Without a pending decision, it is an audit. */

const pageSize = 200;
const mostRuns = 2000;

/** A child's decisions are given to the run at the top, which lists them too. @param {Run} run @returns {Item[]} */
const decisionsOf = (run) =>
	run.parent ? [] : run.pending.filter(({ kind }) => kind !== "KIND_TIMER").map((pending) => ({ key: `${run.id}/${pending.id}`, run, pending }));

/** @param {Run} run @returns {Item[]} */
const auditsOf = (run) => (run.endTime ? [{ key: run.id, run }] : []);

/** Reads on past runs that ask nothing, such as those on a timer. @param {Names} query @param {(run: Run) => Item[]} itemsOf @param {AbortSignal} signal */
async function collect(query, itemsOf, signal) {
	/** @type {Item[]} */
	const items = [];
	let read = 0;
	for await (const { runs, nextPageToken } of pages("/v1/runs", { ...query, pageSize }, signal)) {
		items.push(...runs.flatMap(itemsOf));
		read += runs.length;
		if (items.length >= pageSize || read >= mostRuns) return { items, more: Boolean(nextPageToken) };
	}
	return { items, more: false };
}

/** @param {Item} item @param {string | null} id */
const isOfRun = ({ run, pending }, id) => run.id === id || pending?.run === id;

/** @param {string | null} linked A run to include, however old it is. @param {AbortSignal} signal */
async function readItems(linked, signal) {
	const [waiting, audited] = await Promise.all([collect({ state: "waiting" }, decisionsOf, signal), collect({ "labels[review]": "wanted" }, auditsOf, signal)]);
	if (linked && waiting.more && !waiting.items.some((item) => isOfRun(item, linked))) {
		let run = await get(path`/v1/runs/${linked}`, {}, signal);
		while (run.parent) run = await get(path`/v1/runs/${run.parent}`, {}, signal);
		if (!waiting.items.some((item) => isOfRun(item, run.id))) waiting.items.push(...decisionsOf(run));
	}
	return { items: [...waiting.items, ...audited.items], more: waiting.more || audited.more };
}

/** @param {Visit} visit */
export async function page({ query, signal }) {
	const linked = query.get("run");
	let [{ items, more }, who] = await Promise.all([readItems(linked, signal), caller()]);
	const [queue, work, outcome, body, errors] = [
		h("div.card.queue", { role: "listbox", ariaLabel: "Inbox" }),
		h("div.work"),
		h("div.slot"),
		h("div.split.inbox"),
		errorSlot(),
	];
	/** @type {Item | undefined} */
	let current;
	/** @type {Set<string>} Items whose decision is on its way, or has been taken. */
	const decided = new Set();
	/** @type {Map<string, HTMLElement>} The views that have been typed in. */
	const edited = new Map();
	const gone = h("div.slot");
	const isListed = (/** @type {string | undefined} */ key) => items.some((item) => item.key === key);
	let asked = 0;

	/** @param {Item} item */
	function viewOf(item) {
		const view = later(itemView(item, who, signal, (sending) => decide(item, view, sending)));
		view.oninput = () => edited.set(item.key, view);
		return view;
	}
	/** @param {Item} [item] */
	function open(item) {
		current = item;
		fill(gone);
		fill(work, item && (edited.get(item.key) ?? viewOf(item)));
		if (!items.length) fill(body, h("div.card.whole", nothing(more)));
		else if (!queue.isConnected) fill(body, queue, work);
		drawQueue();
		queue.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
	}
	function drawQueue() {
		fill(
			queue,
			items.map((item) => entry(item, item.key === current?.key, () => open(item))),
			more && h("p.muted.entry", "Older runs wait too."),
		);
	}
	async function refresh() {
		const mine = ++asked;
		const found = await readItems(linked, signal);
		if (mine !== asked) return;
		const before = items;
		({ items, more } = found);
		if (!queue.isConnected) return open(items[0]);
		if (current && !isListed(current.key) && decided.has(current.key))
			return open(before.slice(before.findIndex(({ key }) => key === current?.key) + 1).find(({ key }) => isListed(key)) ?? items[0]);
		// Another item in its place would get the click or the keys that were meant for this one.
		if (current)
			fill(gone, !isListed(current.key) && note("plain", "This item no longer waits. See run ", runLink(current.run.id), ", or press j for the next."));
		if (before.map(({ key }) => key).join() !== items.map(({ key }) => key).join()) drawQueue();
	}
	/** @param {Item} item @param {HTMLElement} view @param {Promise<Run>} sending The API answers once the run has ended or waits again. */
	async function decide(item, view, sending) {
		decided.add(item.key);
		const wasEdited = edited.delete(item.key);
		fill(outcome, note("busy", "Sending the decision, and waiting for run ", runLink(item.run.id), "…"));
		try {
			const run = await sending;
			const recorded = ["Decision recorded. Run ", runLink(run.id)];
			fill(outcome, run.error ? failureNote(run.error, h("span", recorded)) : note(stateTone(run.state), h("div.row", recorded, stateBadge(run.state))));
			await refresh().catch(errors.show);
		} catch (error) {
			decided.delete(item.key);
			if (wasEdited) edited.set(item.key, view);
			fill(outcome, !view.isConnected && note("bad", h("p", "The decision on run ", runLink(item.run.id), " failed."), errorText(error)));
			throw error;
		}
	}

	/** @param {KeyboardEvent} event */
	function onKey(event) {
		const find = (/** @type {string} */ selector) => /** @type {HTMLElement | null} */ (work.querySelector(selector));
		const step = (/** @type {number} */ by) => () => {
			const next = items[items.findIndex(({ key }) => key === current?.key) + by];
			if (next) open(next);
		};
		const modified = event.ctrlKey || event.metaKey;
		/** @type {Record<string, () => void>} */
		const anywhere = modified ? { Enter: () => find("button.primary")?.click() } : { Escape: () => find(":focus")?.blur() };
		/** @type {Record<string, () => void>} */
		const outsideFields = { j: step(1), k: step(-1), e: () => (find(".weakest") ?? find("textarea, input"))?.focus(), r: () => find("button.danger")?.focus() };
		const shortcut = anywhere[event.key] ?? (modified || isTyping(event) ? undefined : outsideFields[event.key]);
		// A key that is held down would decide the next item too.
		if (!shortcut || (modified && event.repeat) || document.querySelector("dialog")) return;
		event.preventDefault();
		shortcut();
	}

	open(linked ? items.find((item) => isOfRun(item, linked)) : items[0]);
	if (linked && !current) fill(gone, note("plain", "Run ", runLink(linked), " does not wait for a decision."));
	guardLeaving(() => [...edited.keys()].some(isListed), signal);
	poll(signal, refresh, errors.show);
	addEventListener("keydown", onKey, { signal });
	const keys = [
		["j", "next"],
		["k", "previous"],
		["e", "edit"],
		["Ctrl ↵", "accept"],
		["r", "go to Reject"],
	].map(([key, meaning]) => h("span", h("kbd", key), ` ${meaning}`));
	return h("div.page.full", h("div.row.spread", h("h1", "Inbox"), h("div.row.muted", keys)), errors.node, outcome, gone, body);
}

/** @param {Item} item @param {boolean} selected @param {() => void} onclick */
function entry({ run, pending }, selected, onclick) {
	return h(
		"button.entry",
		{ role: "option", ariaSelected: String(selected), onclick },
		h("span.row.spread", h("b", runName(run)), badge(pending ? word(pending.kind) : "audit", pending?.kind === "KIND_UNKNOWN_OUTCOME" ? "bad" : "warn")),
		h("span.clipped", pending?.message ?? "An answer that passed, drawn for a check"),
		h("span.muted", pending && `${placeName(pending)} · `, when(run.createTime)),
	);
}

/** @param {boolean} more */
function nothing(more) {
	if (more)
		return empty(
			`The newest ${count(mostRuns)} runs that wait ask nothing`,
			"To decide an older one, open it from ",
			h("a", { href: "#/runs?state=waiting" }, "Runs"),
			".",
		);
	return empty(
		"Nothing waits for you",
		"Approvals, questions, answers that miss their confidence gate, audits and writes with an unknown outcome appear here.",
	);
}
