// An answer's score, field by field.
import { h } from "../lib/dom.js";
import { score } from "../lib/format.js";
import { asText, isContainer, leaves } from "../lib/json.js";
import { badge, meter, table } from "../ui/widgets.js";

/** @param {Confidence} confidence */
export function confidenceSummary({ score: overall, level, calibrated, review, reasons }) {
	const kind = calibrated ? "calibrated" : "not calibrated: a rank, not a probability";
	return [
		h("div.row", meter(overall), overall !== undefined && [badge(level), h("span.muted", kind)], review && badge(`${review} by a person`, "busy")),
		reasons.map((reason) => h("p.reason", reason)),
	];
}

/** @param {FieldConfidence} [scored] */
export function fieldScore(scored) {
	const signals = Object.entries(scored?.signals ?? {}).map(([name, value]) => `${name} ${score(value)}`);
	return h("span", { title: signals.join("\n") }, meter(scored?.score));
}

/** @param {FieldConfidence} [scored] */
export const fieldReasons = (scored) => scored?.reasons.map((reason) => h("p.reason", reason));

/** @param {Confidence} confidence @param {Json} answer The model's own, which is what was scored. @param {(field: string) => void} focus */
export function confidenceTable(confidence, answer, focus) {
	const values = new Map(isContainer(answer) ? leaves(answer).map(({ path, value }) => [path, asText(value)]) : []);
	const paths = [...new Set([...values.keys(), ...Object.keys(confidence.fields)])].filter((path) => path in confidence.fields);
	/** @param {string} path */
	const name = (path) => (confidence.fields[path].evidence.length ? h("button.link", { title: "Show the evidence", onclick: () => focus(path) }, path) : path);
	return [
		confidenceSummary(confidence),
		paths.length > 0 &&
			table(paths, [
				["Field", name, "mono"],
				["Value", (path) => [values.get(path), fieldReasons(confidence.fields[path])]],
				["Score", (path) => fieldScore(confidence.fields[path]), "num"],
			]),
	];
}
