// The small parts that every page is made of.
import { fill, h, styled } from "../lib/dom.js";
import { score, shortId, word } from "../lib/format.js";
import { runHref } from "../lib/navigation.js";

/** @typedef {"good" | "bad" | "warn" | "busy" | "plain"} Tone */

/** @param {string} state @returns {Tone} */
export function stateTone(state) {
	/** @type {Record<string, Tone>} */
	const tones = { STATE_SUCCEEDED: "good", STATE_FAILED: "bad", STATE_WAITING: "warn", STATE_RUNNING: "busy", STATE_QUEUED: "busy" };
	return tones[state] ?? "plain";
}

/** @param {Child} text @param {Tone} [tone] */
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

/** @param {string} state */
export const stateBadge = (state) => h(`span.badge.state.${stateTone(state)}`, word(state));

/** @param {string} id */
export const runLink = (id) => h("a.mono", { href: runHref(id), title: id }, shortId(id));

/** @param {Tone} tone @param {Child[]} content */
export const note = (tone, ...content) => h(`div.note.${tone}`, { role: tone === "bad" ? "alert" : "status" }, content);

/** @param {unknown} error */
export const errorText = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const errorNote = (error) => note("bad", errorText(error));

/** A place for an error, which `show` fills or, given none, clears. */
export function errorSlot() {
	const node = h("div.slot");
	return { node, show: (/** @type {unknown} */ error = undefined) => void fill(node, error !== undefined && errorNote(error)) };
}

/**
 * A button that is off while its work goes on, and whose failure is shown.
 * @param {string} label @param {{show: (error?: unknown) => void}} errors @param {() => Promise<unknown> | void} work @param {string} [kind]
 */
export function action(label, errors, work, kind = "plain") {
	const button = h(`button.${kind}`, { type: "button" }, label);
	button.onclick = async (event) => {
		// By the second half of a double click, this may be another button than the one that was meant.
		if (button.ariaBusy || event.detail > 1) return;
		button.ariaBusy = "true";
		errors.show();
		try {
			await work();
		} catch (error) {
			errors.show(error);
		}
		button.ariaBusy = null;
	};
	return button;
}

/** Holds a place for what is still being fetched. @param {Promise<Child>} content @param {() => void} [onShown] */
export function later(content, onShown) {
	const node = h("div.stack", h("p.muted", "Loading…"));
	content
		.catch(errorNote)
		.then((child) => fill(node, child))
		.then(onShown);
	return node;
}

/** @param {string} title @param {Child[]} help */
export const empty = (title, ...help) => h("div.empty", h("h3", title), h("p", help));

/** Left out if it has no content. @param {Child} title @param {Child} content */
export const section = (title, content) => (Array.isArray(content) ? content.some(Boolean) : content) && h("section.stack.tight", h("h4", title), content);

/** Pairs without a value are left out. @param {[string, Child][]} pairs */
export const facts = (pairs) =>
	h(
		"dl.facts",
		pairs.map(([name, value]) => value && h("div", h("dt", name), h("dd", value))),
	);

/** @param {Names} names */
export const chips = (names) =>
	Object.keys(names).length > 0 &&
	h(
		"span.chips",
		Object.entries(names).map(([key, value]) => badge(`${key}: ${value}`)),
	);

/**
 * @template Row
 * @param {Row[]} rows
 * @param {[title: string, cell: (row: Row) => Child, kind?: string][]} columns
 */
export function table(rows, columns) {
	const head = h(
		"tr",
		columns.map(([title, , kind = "text"]) => h(`th.${kind}`, title)),
	);
	return h(
		"table",
		h("thead", head),
		h(
			"tbody",
			rows.map((row) =>
				h(
					"tr",
					columns.map(([, cell, kind = "text"]) => h(`td.${kind}`, cell(row))),
				),
			),
		),
	);
}

/** @param {string} label @param {Child} control @param {Child} [help] */
export const field = (label, control, help) => h("label.field", h("span.label", label), control, help && h("span.help", help));

/**
 * A value that is not among the options is added, so that showing it does not change it.
 * @param {string} label @param {(string | [string, string])[]} options @param {string} value @param {(value: string) => void} change
 */
export function select(label, options, value, change) {
	const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
	if (!pairs.some(([key]) => key === value)) pairs.push([value, value]);
	const node = h(
		"select",
		{ ariaLabel: label, onchange: () => change(node.value) },
		pairs.map(([key, text]) => h("option", { value: key, selected: key === value }, text)),
	);
	return node;
}

/**
 * @param {"input" | "textarea" | "input.mono" | "textarea.mono"} kind @param {string} label @param {string} value
 * @param {(value: string) => void} [change] @param {string} [placeholder]
 */
export function textBox(kind, label, value, change, placeholder = "") {
	const node = /** @type {HTMLInputElement | HTMLTextAreaElement} */ (
		h(/** @type {"input"} */ (kind), { ariaLabel: label, value, placeholder, spellcheck: false })
	);
	node.addEventListener("input", () => change?.(node.value));
	return node;
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} change */
export function checkbox(label, checked, change) {
	const box = h("input", { type: "checkbox", ariaLabel: label, checked, onchange: () => change(box.checked) });
	return h("label.check", box, label);
}

/** @param {string[]} names @param {string} current @param {(name: string) => void} choose */
export const tabs = (names, current, choose) =>
	h(
		"div.tabs",
		{ role: "tablist" },
		names.map((name) => h("button", { role: "tab", ariaSelected: String(name === current), onclick: () => choose(name) }, name)),
	);

/** @param {string} title @param {Child[]} content */
export function dialog(title, ...content) {
	const close = h("button.quiet.close", { onclick: () => node.close() }, "Close");
	const node = h("dialog", { ariaLabel: title, onclose: () => node.remove() }, h("div.stack", h("h2", title), content), close);
	addEventListener("hashchange", () => node.close(), { once: true });
	document.body.append(node);
	node.showModal();
	return node;
}

/** By the gates: HIGH needs 0.85, and MED 0.60. @param {number} value @returns {Tone} */
export function scoreTone(value) {
	if (value >= 0.85) return "good";
	return value >= 0.6 ? "warn" : "bad";
}

/** @param {number} share @param {Tone} tone */
export const bar = (share, tone) => h(`span.bar.${tone}`, styled(h("span"), { width: `${share * 100}%` }));

/** @param {number} [value] */
export const meter = (value) => (value === undefined ? h("span.muted", "not scored") : h("span.meter", bar(value, scoreTone(value)), score(value)));
