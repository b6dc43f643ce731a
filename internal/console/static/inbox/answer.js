// Corrects a value in place, field by field or as JSON. What is not touched stays exactly as it was.
import { fill, h } from "../lib/dom.js";
import { asText, isContainer, isNumber, leaves, parse, pretty, stringify } from "../lib/json.js";
import { fieldReasons, fieldScore } from "../runs/confidence.js";
import { errorSlot, tabs, textBox } from "../ui/widgets.js";

/** @param {import("../lib/json.js").Leaf} leaf @param {string} text */
function read({ path, value }, text) {
	if (typeof value === "string") return text;
	try {
		return parse(text);
	} catch (error) {
		if (value === null) return text;
		const expected = isNumber(value) ? "a number, such as 1234.50" : typeof value === "boolean" && "true or false";
		throw expected ? new Error(`${path} must be ${expected}.`) : error;
	}
}

/** @param {Json} original @param {Confidence | undefined} confidence @param {(field: string) => void} focus */
export function answerEditor(original, confidence, focus) {
	const [node, errors] = [h("div.stack.tight"), errorSlot()];
	/** @type {() => Json} Throws while the text is not a value. */
	let value = () => parse(stringify(original));

	/** @param {Json} draft */
	function asFields(draft) {
		const holder = isContainer(draft) ? draft : { content: draft };
		const all = leaves(holder);
		const scoreOf = (/** @type {{path: string}} */ leaf) => confidence?.fields[leaf.path]?.score ?? 2;
		const weakest = all.reduce((low, leaf) => (scoreOf(leaf) < scoreOf(low) ? leaf : low), all[0]);
		/** @type {Map<typeof weakest, string>} */
		const edits = new Map();
		value = () => {
			for (const [leaf, text] of edits) leaf.set(read(leaf, text));
			return holder === draft ? draft : holder.content;
		};
		return all.map((leaf) => {
			const box = textBox("textarea.mono", leaf.path, asText(leaf.value), (text) => edits.set(leaf, text));
			box.classList.toggle("weakest", leaf === weakest);
			box.onfocus = () => {
				if (!edits.has(leaf)) box.select();
				focus(leaf.path);
			};
			const scored = confidence?.fields[leaf.path];
			return h("div.answer", h("div.row.spread", h("span.label", leaf.path), confidence && fieldScore(scored)), box, fieldReasons(scored));
		});
	}

	/** @param {Json} draft */
	function asJson(draft) {
		const box = textBox("textarea.mono", "JSON", pretty(draft));
		value = () => parse(box.value);
		return box;
	}

	/** @param {string} view */
	function show(view) {
		try {
			const draft = value();
			errors.show();
			fill(node, tabs(["Fields", "JSON"], view, show), errors.node, view === "JSON" ? asJson(draft) : asFields(draft));
		} catch (error) {
			errors.show(error);
		}
	}

	function changed() {
		try {
			return stringify(value()) !== stringify(original);
		} catch {
			return true;
		}
	}

	show("Fields");
	return { node, changed, value: () => value() };
}
