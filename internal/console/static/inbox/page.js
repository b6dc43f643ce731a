// Everything that waits for a person, one item at a time.
import { caller, list } from "../lib/api.js";
import { fill, h, isTyping } from "../lib/dom.js";
import { count, placeName, runName, when, word } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { failureNote } from "../runs/failure.js";
import { badge, empty, errorNote, errorSlot, later, note, runLink, stateBadge, stateTone } from "../ui/widgets.js";
import { itemView } from "./item.js";

/** @typedef {{key: string, run: Run, pending?: Pending}} Item Without a pending decision, it is an audit. */

const mostRuns = 200;

/** @param {AbortSignal} signal */
async function readItems(signal) {
	const read = (/** @type {Names} */ query) => list("/v1/runs", "runs", { query: { ...query, pageSize: mostRuns }, signal, most: 1 });
	const [waiting, audited] = await Promise.all([read({ state: "waiting" }), read({ "labels[review]": "wanted" })]);
	// A child's decisions are given to the run at the top, which lists them too.
	/** @type {Item[]} */
	const items = [
		...waiting.flatMap((/** @type {Run} */ run) =>
			run.parent ? [] : run.pending.filter(({ kind }) => kind !== "KIND_TIMER").map((pending) => ({ key: `${run.id}/${pending.id}`, run, pending })),
		),
		...audited.filter((run) => run.endTime).map((run) => ({ key: run.id, run })),
	];
	return { items, more: waiting.more || audited.more };
}

/** @param {Visit} visit */
export async function page({ query, signal }) {
	let [{ items, more }, who] = await Promise.all([readItems(signal), caller()]);
	const [queue, work, outcome, body, errors] = [
		h("div.card.queue", { role: "listbox", ariaLabel: "Inbox" }),
		h("div.work"),
		h("div.slot"),
		h("div.split.inbox"),
		errorSlot(),
	];
	/** @type {Item | undefined} */
	let current;
	/** @type {Set<string>} Items whose decision is on its way. */
	const deciding = new Set();

	/** @param {Item} [item] */
	function open(item) {
		current = item;
		fill(work, item && later(itemView(item, who, signal, (sending) => decide(item, sending))));
		if (item && !queue.isConnected) fill(body, queue, work);
		if (!item)
			fill(
				body,
				h(
					"div.card.whole",
					empty(
						"Nothing waits for you",
						"Approvals, questions, answers that miss their confidence gate, audits and writes with an unknown outcome appear here.",
					),
				),
			);
		drawQueue();
		queue.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
	}
	function drawQueue() {
		fill(
			queue,
			items.map((item) => entry(item, item.key === current?.key, () => open(item))),
			more && h("p.muted.entry", `From the newest ${count(mostRuns)} runs.`),
		);
	}
	async function refresh() {
		const before = items;
		({ items, more } = await readItems(signal));
		const isListed = (/** @type {Item} */ item) => items.some(({ key }) => key === item.key);
		if (!current || !isListed(current)) {
			if (current && !deciding.has(current.key)) fill(outcome, note("plain", "The item that was open no longer waits. See run ", runLink(current.run.id), "."));
			open(before.slice(before.findIndex(({ key }) => key === current?.key) + 1).find(isListed) ?? items[0]);
		} else if (before.map(({ key }) => key).join() !== items.map(({ key }) => key).join()) drawQueue();
	}
	/** @param {Item} item @param {Promise<Run>} sending The API answers once the run has ended or waits again. */
	async function decide(item, sending) {
		deciding.add(item.key);
		fill(outcome, note("busy", "Sending the decision, and waiting for run ", runLink(item.run.id), "…"));
		try {
			const run = await sending;
			fill(
				outcome,
				run.error
					? failureNote(run.error, runLink(run.id))
					: note(stateTone(run.state), h("div.row", "Decision recorded. Run", runLink(run.id), stateBadge(run.state))),
			);
			await refresh().catch(errors.show);
		} catch (error) {
			fill(outcome, current?.key !== item.key && errorNote(error));
			throw error;
		} finally {
			deciding.delete(item.key);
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

	open(items.find(({ run }) => run.id === query.get("run")) ?? items[0]);
	poll(signal, refresh, errors.show);
	addEventListener("keydown", onKey, { signal });
	const keys = [
		["j", "next"],
		["k", "previous"],
		["e", "edit"],
		["Ctrl ↵", "accept"],
		["r", "go to Reject"],
	].map(([key, meaning]) => h("span", h("kbd", key), ` ${meaning}`));
	return h("div.page.full", h("div.row.spread", h("h1", "Inbox"), h("div.row.muted", keys)), errors.node, outcome, body);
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
