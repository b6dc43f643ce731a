// A run's rows against time. Only the rows in view are in the page, so its length does not matter.
import { fill, h, styled } from "../lib/dom.js";
import { duration, money, tokens } from "../lib/format.js";

/** @typedef {import("./journal.js").Row} Row */

const rowHeight = 28;

/** @param {Row} root @param {(row: Row) => void} choose */
export function timeline(root, choose) {
	let rows = root.flat();
	let selected = root;
	const sheet = h("div.sheet");
	const view = h("div.rows", { tabIndex: 0, role: "listbox", ariaLabel: "Timeline", onscroll: draw, onkeydown }, sheet);
	const head = h("div.span.head", h("span", "Step"), h("span"), h("span.num", "Time"), h("span.num", "Tokens"), h("span.num", "Cost"));
	let placed = false;
	new ResizeObserver(() => {
		if (!placed && view.clientHeight) reveal();
		placed ||= view.clientHeight > 0;
		draw();
	}).observe(view);

	function draw() {
		const now = root.end ?? Date.now();
		const share = (/** @type {number} */ ms) => `${Math.min(100, (100 * ms) / Math.max(1, now - root.start))}%`;
		const first = Math.max(0, Math.floor(view.scrollTop / rowHeight) - 10);
		const lines = rows.slice(first, first + Math.ceil(innerHeight / rowHeight) + 20).map((row) => {
			const took = (row.end ?? now) - row.start;
			return h(
				`div.span.${row.kind}.${row.tone}`,
				{ role: "option", ariaSelected: String(row === selected), title: row.remark, onpointerdown: () => select(row) },
				styled(h("span.name", h("i.dot"), h("b", row.title), h("span.muted", row.remark)), { paddingLeft: `${Math.max(0, row.depth - 1) * 16}px` }),
				h("span.track", styled(h("span"), { left: share(row.start - root.start), width: share(took) })),
				h("span.num", row.end === undefined ? "…" : duration(took)),
				h("span.num", tokens(row.usage)),
				h("span.num", money(row.cost)),
			);
		});
		styled(fill(sheet, lines), { height: `${rows.length * rowHeight}px`, paddingTop: `${first * rowHeight}px` });
	}

	function reveal() {
		const top = rows.indexOf(selected) * rowHeight;
		view.scrollTop = Math.min(top, Math.max(view.scrollTop, top + 2 * rowHeight - view.clientHeight));
	}

	/** @param {Row} row */
	function select(row) {
		selected = row;
		reveal();
		draw();
		choose(row);
	}

	/** @param {KeyboardEvent} event */
	function onkeydown(event) {
		const move = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, End: rows.length, Home: -rows.length }[event.key];
		if (!move) return;
		event.preventDefault();
		select(rows[Math.max(0, Math.min(rows.length - 1, rows.indexOf(selected) + move))]);
	}

	function refresh() {
		rows = root.flat();
		draw();
	}

	return { node: h("div.card.timeline", head, view), select, refresh };
}
