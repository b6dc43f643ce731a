// A flow as boxes from top to bottom, with branches side by side.
import { h } from "../lib/dom.js";
import { findingTone } from "./findings.js";
import { bodiesOf, isWithin, kindOf } from "./tree.js";

/** @param {Flow} flow @param {Finding[]} findings @param {string} selected @param {(step: Step, path: string) => void} choose */
export function diagram(flow, findings, selected, choose) {
	/** @param {{steps: Step[], path: string}} body @returns {Child} */
	function column({ steps, path }) {
		return steps.map((step, i) => {
			const at = `${path}[${i}]`;
			const [kind, bodies] = [kindOf(step), bodiesOf(step, at)];
			const finding = findings.find(({ field }) => isWithin(field, at) && !bodies.some((body) => isWithin(field, body.path)));
			const subject = kind === "return" ? "" : (step[kind]?.name ?? step[kind]?.model);
			const handler = (step.onLowConfidence ?? step.onError)?.flow;
			const box = h(
				`button.node.is-${kind}`,
				{ ariaPressed: String(step.name === selected), title: finding?.message ?? "", onclick: () => choose(step, at) },
				h("span.row.spread", h("b", step.name), finding && h(`i.dot.${findingTone(finding)}`)),
				h("span.muted", [kind, subject, handler && `on failure: ${handler}`].filter(Boolean).join(" · ")),
			);
			const lanes = bodies.map((body) => h("div.lane", h("span.when", { title: body.label }, body.label), column(body)));
			return [box, lanes.length > 0 && h("div.lanes", lanes)];
		});
	}
	return h("div.diagram", h("span.end", "input"), column({ steps: flow.steps, path: "steps" }), h("span.end", "output"));
}
