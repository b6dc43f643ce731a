// The settings of an agent step. It changes only what is touched, so the rest of the step stays as it is.
import { fill, h } from "../lib/dom.js";
import { checkbox, select } from "../ui/widgets.js";
import { findingNote } from "./findings.js";
import { inputsEditor } from "./inputs.js";
import { promptEditor } from "./prompt.js";
import { schemaEditor } from "./schema.js";
import { accountsEditor, toolsEditor } from "./tools.js";
import { isWithin } from "./tree.js";

/** @typedef {{draft: import("./draft.js").Draft, flow: Flow, step: Step, agent: AgentStep, choices: import("./steps.js").Choices}} Editing */

/** `place` puts findings beside their settings, and returns those that have none. @param {Editing} editing @param {string} path */
export function stepForm(editing, path) {
	/** @type {Map<string, HTMLElement>} */
	const slots = new Map();
	/** @param {string} key @param {string} label @param {Child} control */
	function setting(key, label, control) {
		const slot = h("div.slot");
		slots.set(`${path}.${key}`, slot);
		return h("div.field", label && h("span.label", label), control, slot);
	}
	const accounts = accountsEditor(editing);
	const node = h(
		"div.stack",
		h("div.columns", setting("model", "Model", modelSelect(editing)), setting("role", "Role and version", roleSelect(editing))),
		setting("prompt", "Prompt", promptEditor(editing, "prompt", "Prompt", "The task. Type {{ for the input and earlier steps.")),
		setting("systemPrompt", "System prompt", promptEditor(editing, "systemPrompt", "System prompt", "Standing instructions, after the role's")),
		setting("inputs", "Inputs", inputsEditor(editing)),
		setting("tools", "Tools", toolsEditor(editing, accounts.draw)),
		setting("connections", "", accounts.node),
		h(
			"div.columns",
			setting("maxIterations", "Iteration limit", iterationsInput(editing)),
			setting("requiredConfidence", "Required confidence", confidenceSelect(editing)),
		),
		setting("outputSchema", "", schemaEditor(editing)),
	);

	/** @param {Finding[]} findings */
	function place(findings) {
		for (const [at, slot] of slots)
			fill(
				slot,
				findings
					.filter(({ field }) => isWithin(field, at))
					.map((finding) => findingNote(finding, finding.field !== at && h("code", finding.field.slice(at.length)))),
			);
		return findings.filter(({ field }) => ![...slots.keys()].some((at) => isWithin(field, at)));
	}
	return { node, place };
}

/** @param {Editing} editing @param {Partial<AgentStep>} settings */
function set({ agent, draft }, settings) {
	Object.assign(agent, settings);
	draft.edited();
}

/** @param {Editing} editing */
function modelSelect(editing) {
	const { models, providers } = editing.choices;
	/** @type {[string, string][]} */
	const options = [["", "Default"]];
	for (const [role, provider] of Object.entries(models)) options.push([role, `${role} → ${provider}`]);
	for (const { name, model } of providers) if (!(name in models)) options.push([name, model ? `${name} (${model})` : name]);
	return select("Model", options, editing.agent.model ?? "", (model) => set(editing, { model }));
}

/** @param {Editing} editing */
function roleSelect(editing) {
	const node = h("div.columns");
	const { roles } = editing.choices;
	function draw() {
		const [name, version = ""] = (editing.agent.role ?? "").split("@");
		const latest = roles.find((role) => role.name === name)?.version ?? 0;
		const versions = Array.from({ length: latest }, (_, i) => String(latest - i));
		/** @param {string} role */
		function pick(role) {
			set(editing, { role });
			draw();
			node.querySelector("select")?.focus();
		}
		fill(
			node,
			select("Role", [["", "None"], ...roles.map((role) => role.name)], name, pick),
			name && select("Role version", [["", "Latest"], ...versions], version, (pin) => set(editing, { role: pin ? `${name}@${pin}` : name })),
		);
	}
	draw();
	return node;
}

/** @param {Editing} editing */
function iterationsInput(editing) {
	const input = h("input", {
		type: "number",
		min: "1",
		max: "50",
		placeholder: "10",
		ariaLabel: "Iteration limit",
		value: String(editing.agent.maxIterations ?? ""),
	});
	input.oninput = () => set(editing, { maxIterations: input.value ? input.valueAsNumber : undefined });
	return input;
}

/** @param {Editing} editing */
function confidenceSelect(editing) {
	const { agent } = editing;
	const levels = { UNSPECIFIED: "None", LOW: "LOW: any answer", MED: "MED: at least 0.60", HIGH: "HIGH: at least 0.85" };
	/** @type {[string, string][]} */
	const options = Object.entries(levels).map(([level, text]) => [`CONFIDENCE_LEVEL_${level}`, text]);
	const approvers = agent.confidence?.review ?? {};
	return [
		select("Required confidence", options, agent.requiredConfidence ?? options[0][0], (requiredConfidence) => set(editing, { requiredConfidence })),
		checkbox("Below it, ask a person", Boolean(agent.confidence?.review), (ask) =>
			set(editing, { confidence: { ...agent.confidence, review: ask ? approvers : undefined } }),
		),
	];
}
