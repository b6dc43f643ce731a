// A step's structured output, as a list of fields or as JSON Schema.
import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { parse, pretty } from "../lib/json.js";
import { action, checkbox, dialog, errorSlot, field, note, select, tabs, textBox } from "../ui/widgets.js";
import { editableRows } from "./rows.js";

/** @typedef {{name: string, type: string, description: string}} Field */
/** @typedef {{field: string, message: string}} Problem */

const types = ["text", "number", "whole number", "yes/no", "list of text", "list of numbers"];

/** @param {Problem[]} problems */
const listed = (problems) => problems.map(({ field, message }) => `${field && `${field}: `}${message}`).join("; ");

/** @param {import("./step-form.js").Editing} editing */
export function schemaEditor({ draft, agent }) {
	const [body, errors] = [h("div.stack.tight"), errorSlot()];
	let setAside = agent.outputSchema ?? [];
	let shown = 0;

	/** @param {Json} schema */
	const use = (schema) =>
		draft.attempt(errors, () => {
			agent.outputSchema = schema;
		});

	/** A list of fields is an output schema as it stands. @param {Field[]} fields */
	function asFields(fields) {
		const changed = () => use(fields.map(({ name, type, description }) => ({ name, type, description: description || undefined })));
		/** @param {Field} one @param {keyof Field} key */
		const setter = (one, key) => (/** @type {string} */ text) => {
			one[key] = text;
			changed();
		};
		/** @param {Field} one */
		const cells = (one) => [
			textBox("input.mono", "Field name", one.name ?? "", setter(one, "name"), "name"),
			select("Field type", types, one.type || "text", setter(one, "type")),
			h("div.wide", textBox("input", "Field description", one.description ?? "", setter(one, "description"), "What goes here")),
		];
		return editableRows(fields, { noun: "field", blank: () => ({ name: "", type: "text", description: "" }), cells, changed });
	}

	async function asJson() {
		const given = agent.outputSchema;
		// A list that is not yet valid is shown as it is, with the check's findings below it.
		const schema = Array.isArray(given)
			? await post("/v1/schemas:fromFields", { fields: given }).then(
					(found) => found.schema,
					() => given,
				)
			: given;
		return textBox("textarea.mono", "Output schema", pretty(schema), (text) =>
			draft.attempt(errors, () => {
				agent.outputSchema = parse(text);
			}),
		);
	}

	/** @returns {Promise<{fields: Field[], beyond: Problem[]}>} */
	async function readFields() {
		const schema = agent.outputSchema;
		if (Array.isArray(schema)) return { fields: schema.map((one) => ({ ...one })), beyond: [] };
		return post("/v1/schemas:toFields", { schema }).catch((error) => ({ fields: [], beyond: [{ field: "", message: error.message }] }));
	}

	/** @param {string} view @param {Problem[]} [doubts] */
	async function show(view, doubts = []) {
		const mine = ++shown;
		const found = view === "Fields" ? await readFields() : undefined;
		const fields = found?.beyond.length ? undefined : found?.fields;
		const editor = fields ? asFields(fields) : await asJson();
		if (mine !== shown) return;
		const strip = tabs(["Fields", "JSON"], fields ? "Fields" : "JSON", (next) => errors.node.hasChildNodes() || show(next));
		fill(
			body,
			h("div.row.spread", strip, h("button", { onclick: generate }, "Generate from an example…")),
			doubts.length > 0 && note("warn", listed(doubts)),
			editor,
			found && !fields && h("span.help", `Shown as JSON, since a list of fields cannot say this: ${listed(found.beyond.slice(0, 2))}`),
			errors.node,
		);
	}

	function generate() {
		const [example, trouble] = [textBox("textarea.mono", "Example", "", undefined, '{"vendor": "Corner Bakery", "total": 7.80}'), errorSlot()];
		async function infer() {
			const { schema, warnings } = await post("/v1/schemas:infer", { example: parse(example.value) });
			await use(schema);
			await show("Fields", warnings);
			box.close();
		}
		const box = dialog(
			"Generate from an example",
			field("An answer as JSON", example, "It replaces the current schema."),
			trouble.node,
			h("div.row", action("Generate schema", trouble, infer, "primary")),
		);
	}

	/** @param {boolean} required */
	async function toggle(required) {
		if (!required) setAside = agent.outputSchema;
		await use(required ? setAside : undefined);
		shown++;
		if (required) show("Fields");
		else fill(body);
	}

	if (agent.outputSchema !== undefined) show("Fields");
	return [checkbox("Require structured output", agent.outputSchema !== undefined, toggle), body];
}
