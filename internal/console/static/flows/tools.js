// The tools that a step offers, and the account that each of their services uses.
import { listTools } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { errorSlot, field, select } from "../ui/widgets.js";

/** @typedef {import("./step-form.js").Editing} Editing */

/** @param {Editing} editing @param {() => void} changed */
export function toolsEditor({ draft, flow, agent, choices }, changed) {
	const [chosen, known, errors] = [h("span.chips"), h("datalist", { id: "known-tools" }), errorSlot()];
	const input = h("input", { ariaLabel: "Add a tool", placeholder: "Add a tool, or a pattern: erp.find*", onchange: add });
	input.setAttribute("list", known.id);
	/** @param {Record<string, Tool>} tools */
	const offer = (tools) =>
		fill(
			known,
			Object.entries({ ...tools, ...flow.tools }).map(([value, tool]) => h("option", { value }, tool.description)),
		);
	// Listing the tools of MCP servers contacts them, so it waits until it is wanted.
	input.addEventListener("focus", () => listTools().then(({ tools }) => offer(tools), errors.show), { once: true });

	function add() {
		const name = input.value.trim();
		input.value = "";
		if (name && !agent.tools.includes(name)) use([...agent.tools, name]);
	}
	/** @param {string[]} tools */
	function use(tools) {
		agent.tools = tools;
		draft.edited();
		draw();
		changed();
	}
	function draw() {
		/** @param {string} name */
		const remover = (name) => h("button.link", { ariaLabel: `Remove ${name}`, onclick: () => use(agent.tools.filter((other) => other !== name)) }, "✕");
		fill(
			chosen,
			agent.tools.map((name) => h("span.badge.plain.mono", name, remover(name))),
		);
	}
	offer(choices.tools);
	draw();
	return [chosen, input, known, errors.node];
}

/** @param {Editing} editing */
export function accountsEditor({ draft, flow, agent, choices }) {
	const node = h("div.columns");
	/** @param {string} service */
	function isUsed(service) {
		const names = [...agent.tools, ...agent.inputs.map(({ tool }) => String(tool?.name))].map((name) => flow.tools[name]?.action ?? name);
		return names.some(
			(name) => (choices.tools[name]?.service ?? name.split(/\.|__/)[0]) === service || (name.includes("*") && service.startsWith(name.split("*")[0])),
		);
	}
	/** @param {string} service */
	function account(service) {
		const own = choices.connections.filter((connection) => connection.service === service);
		const usual = own.find((connection) => connection.default)?.name;
		const chooser = select(
			`Account for ${service}`,
			[["", usual ? `The run's, or ${usual}` : "The run's"], ...own.map(({ name }) => name)],
			agent.connections[service] ?? "",
			(name) => {
				if (name) agent.connections[service] = name;
				else delete agent.connections[service];
				draft.edited();
			},
		);
		return field(`Account for ${service}`, chooser);
	}
	function draw() {
		fill(node, [...new Set([...choices.connections.map(({ service }) => service).filter(isUsed), ...Object.keys(agent.connections)])].map(account));
	}
	draw();
	return { node, draw };
}
