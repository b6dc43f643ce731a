// Shows users' data: JSON, text with marked parts, and differences.
import { diffLines } from "../lib/diff.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { isContainer, pretty } from "../lib/json.js";

// Laying out megabytes at once would stall the page.
const shownAtFirst = { characters: 30000, lines: 200 };

/** @param {string} text @param {(text: string) => Child} [paint] */
export function textBlock(text, paint = (plain) => plain) {
	const start = text.slice(0, shownAtFirst.characters).split("\n", shownAtFirst.lines).join("\n");
	const block = h("pre", paint(start));
	if (start.length < text.length) block.append(h("button", { onclick: () => block.replaceChildren(text) }, `Show all ${count(text.length)} characters`));
	return block;
}

/** Nothing for a value that is absent. @param {Json} value */
export function valueBlock(value) {
	if (value === undefined) return false;
	return typeof value === "string" && value ? textBlock(value) : textBlock(pretty(value), colour);
}

/** A text of several lines is hard to read as JSON, so it is also shown as it is. @param {Json} input */
export function inputBlocks(input) {
	const texts = isContainer(input) ? Object.entries(input).filter(([, value]) => typeof value === "string" && value.includes("\n")) : [];
	if (!texts.length) return valueBlock(input);
	return [texts.map(([key, text]) => [h("span.mono.muted", key), textBlock(text)]), h("details", h("summary", "The whole input"), valueBlock(input))];
}

/** @param {string} json */
function colour(json) {
	const parts = json.split(/("(?:[^"\\]|\\.)*":?|-?\d[\d.eE+-]*|true|false|null)/);
	return parts.map((part, i) => {
		if (i % 2 === 0) return part;
		if (part.endsWith(":")) return h("span.json-key", part);
		return part.startsWith('"') ? part : h("span.json-literal", part);
	});
}

/** @typedef {{start: number, end: number, kind: string, title: string}} Mark In UTF-16 units. */

/** Marks may overlap: a piece of text gets the kind and the title of each that covers it. @param {string} text @param {Mark[]} marks */
export function markedBlock(text, marks) {
	const cuts = [...new Set([0, text.length, ...marks.flatMap((mark) => [mark.start, mark.end])])].sort((a, b) => a - b);
	const pieces = cuts.slice(1).map((end, i) => {
		const over = marks.filter((mark) => mark.start <= cuts[i] && end <= mark.end);
		const all = (/** @type {"kind" | "title"} */ key) => [...new Set(over.map((mark) => mark[key]))];
		const piece = text.slice(cuts[i], end);
		return over.length ? h("mark", { className: all("kind").join(" "), title: all("title").join("\n") }, piece) : piece;
	});
	return marks.length ? h("pre.prose", pieces) : textBlock(text);
}

/** The API counts in UTF-8 bytes. @param {string} text @returns {(offset: number) => number} */
export function byteOffsets(text) {
	const bytes = new TextEncoder().encode(text);
	if (bytes.length === text.length) return (offset) => offset;
	const units = new Uint32Array(bytes.length + 1);
	for (let i = 0; i < bytes.length; i++) {
		// A character counts at its first byte, and twice if it has four.
		const isFirst = (bytes[i] & 0xc0) !== 0x80;
		units[i + 1] = units[i] + Number(isFirst) + Number(bytes[i] >= 0xf0);
	}
	return (offset) => units[offset] ?? text.length;
}

/** Shows changed lines with three on each side. @param {string} before @param {string} after */
export function diffBlock(before, after) {
	const lines = diffLines(before, after);
	const kinds = { "+": "added", "-": "removed", " ": "same" };
	const block = h("pre.diff");
	let skipped = 0;
	lines.forEach(({ sign, text }, i) => {
		const shown = lines.slice(Math.max(0, i - 3), i + 4).some((line) => line.sign !== " ");
		if (!shown) skipped++;
		if (skipped && (shown || i === lines.length - 1)) {
			block.append(h("div.skipped", `  ⋯ ${plural(skipped, "unchanged line")}`));
			skipped = 0;
		}
		if (shown) block.append(h(`div.${kinds[sign]}`, `${sign} ${text}`));
	});
	return block;
}
