// Shows what the check of a draft found.
import { h } from "../lib/dom.js";
import { note } from "../ui/widgets.js";

/** @param {Finding} finding @returns {import("../ui/widgets.js").Tone} */
export function findingTone({ severity }) {
	if (severity === "SEVERITY_ERROR") return "bad";
	return severity === "SEVERITY_WARNING" ? "warn" : "busy";
}

/** @param {Finding} finding @param {Child} [where] */
export const findingNote = (finding, where) =>
	note(findingTone(finding), where && [where, " "], finding.severity === "SEVERITY_ADVICE" && h("b", "Advice: "), finding.message);

/** Draws now, and after each change of the draft. @param {import("./draft.js").Draft} draft @param {AbortSignal} signal @param {() => void} draw */
export function follow(draft, signal, draw) {
	draft.addEventListener("change", draw, { signal });
	draw();
}
