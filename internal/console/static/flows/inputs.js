// A step's named inputs.
import { fill, h } from "../lib/dom.js";
import { asText, parse } from "../lib/json.js";
import { errorSlot, select, textBox } from "../ui/widgets.js";
import { editableRows } from "./rows.js";

/** Each source's key in the input, and its placeholder. @type {Record<string, ["value" | "file" | "tool", string]>} */
const sources = {
	Text: ["value", "{{input.order}}"],
	JSON: ["value", '{"id": "{{input.id}}"}'],
	File: ["file", "{{input.pdf}}"],
	Tool: ["tool", '{"name": "erp.find", "args": {}}'],
};

/** @param {StepInput} input */
function sourceOf({ value, file, tool }) {
	if (tool) return "Tool";
	if (file !== undefined) return "File";
	return typeof value === "string" ? "Text" : "JSON";
}

/** @param {import("./step-form.js").Editing} editing */
export function inputsEditor({ draft, agent }) {
	/** @param {StepInput} input */
	function cells(input) {
		const [errors, holder] = [errorSlot(), h("div.wide")];
		let source = sourceOf(input);
		const store = () =>
			draft.attempt(errors, () => {
				const value = source === "JSON" || source === "Tool" ? parse(box.value) : box.value;
				Object.assign(input, { value: undefined, file: undefined, tool: undefined, [sources[source][0]]: value });
			});
		const box = textBox("textarea.mono", "Input value", asText(input[sources[source][0]] ?? null), store, sources[source][1]);
		/** @param {string} chosen */
		function choose(chosen) {
			source = chosen;
			box.placeholder = sources[source][1];
			store();
		}
		/** @param {"name" | "outputFilter"} key */
		const setter = (key) => (/** @type {string} */ text) => {
			input[key] = text;
			draft.edited();
		};
		return [
			textBox("input", "Input name", input.name, setter("name"), "Name"),
			select("Input source", Object.keys(sources), source, choose),
			fill(holder, box, errors.node),
			textBox("input.mono", "Input filter", input.outputFilter ?? "", setter("outputFilter"), "$.filter"),
		];
	}
	return editableRows(agent.inputs, { noun: "input", blank: () => ({ name: "", value: "" }), cells, changed: () => draft.edited() });
}
