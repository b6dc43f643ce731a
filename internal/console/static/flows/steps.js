// The diagram, the form of the selected step, and a trial of it.
import { get, list } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { valueBlock } from "../ui/values.js";
import { empty } from "../ui/widgets.js";
import { diagram } from "./diagram.js";
import { findingNote, follow } from "./findings.js";
import { stepForm } from "./step-form.js";
import { isWithin, kindOf, stepsOf } from "./tree.js";
import { latestSample, trial } from "./trial.js";

/** @typedef {{models: Names, providers: Provider[], roles: Role[], tools: Record<string, Tool>, connections: Connection[]}} Choices */

/** @returns {Promise<Choices>} */
async function readChoices() {
	const [{ models }, providers, roles, catalog] = await Promise.all([
		get("/v1/models"),
		list("/v1/providers", "providers"),
		list("/v1/roles", "roles"),
		get("/v1/catalog"),
	]);
	return {
		models,
		providers,
		roles,
		tools: catalog.tools,
		connections: Object.entries(catalog.connections).map(([name, connection]) => ({ ...connection, name })),
	};
}

/** @param {import("./draft.js").Draft} draft @param {{step: string, samples: Map<string, string>}} state @param {AbortSignal} signal */
export async function stepsView(draft, state, signal) {
	const { flow } = draft;
	if (!flow?.steps.length) return h("div.card", empty("The YAML is not a flow yet", draft.findings[0]?.message));
	const [choices, sample] = await Promise.all([readChoices(), latestSample(flow)]);
	const [map, form, side] = [h("div.card.pane.map"), h("div.card.pane.stack"), h("div.card.pane.stack.trial")];
	const all = stepsOf(flow);
	let closing = new AbortController();

	/** @param {Step} step @param {string} path */
	const choose = (step, path) => {
		if (!draft.mayCloseForm()) return;
		closing.abort();
		closing = new AbortController();
		const open = AbortSignal.any([signal, closing.signal]);
		state.step = step.name;
		const others = h("div.slot");
		const editor = step.agent && stepForm({ draft, flow, step, agent: step.agent, choices }, `${path}.agent`);
		fill(
			form,
			h("h3", step.name),
			others,
			editor?.node ?? [h("p.muted", `A step of the kind “${kindOf(step)}” is edited in the YAML.`), valueBlock(step[kindOf(step)])],
		);
		fill(side, trial(draft, step, sample, state.samples, open));
		/** @type {Finding[] | undefined} */
		let drawn;
		follow(draft, open, () => {
			if (drawn === draft.findings) return;
			drawn = draft.findings;
			fill(map, diagram(flow, drawn, step.name, choose));
			const here = drawn.filter(({ field }) => isWithin(field, path) || !field.startsWith("steps["));
			fill(
				others,
				(editor?.place(here) ?? here).map((finding) => findingNote(finding, ![path, `${path}.agent`, ""].includes(finding.field) && h("code", finding.field))),
			);
		});
	};
	const first = all.find(({ step }) => step.name === state.step) ?? all.find(({ step }) => step.agent) ?? all[0];
	choose(first.step, first.path);
	return h("div.split.editor", map, form, side);
}
