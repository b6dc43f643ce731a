// The steps of a flow and those inside them.

const kinds = ["agent", "tool", "transform", "script", "switch", "for", "parallel", "try", "return", "raise", "wait", "flow", "approval", "ask", "notify"];

/** @param {Step} step */
export const kindOf = (step) => kinds.find((kind) => step[kind] !== undefined) ?? "unknown";

/** @typedef {{label: string, path: string, steps: Step[]}} Body */

/** The lists of steps directly inside a step. @param {Step} step @param {string} at @returns {Body[]} */
export function bodiesOf(step, at) {
	const kind = kindOf(step);
	const own = step[kind];
	/** @type {(label: string, path: string, steps?: Step[]) => Body} */
	const body = (label, path, steps = []) => ({ label, path: `${at}.${kind}.${path}`, steps });
	/** @type {(key: string, label: (one: Json, i: number) => string) => Body[]} */
	const each = (key, label) => own[key].map((/** @type {Json} */ one, /** @type {number} */ i) => body(label(one, i), `${key}[${i}].steps`, one.steps));
	if (kind === "switch") return [...each("cases", (one) => `if ${one.when}`), body("otherwise", "default", own.default)];
	if (kind === "parallel") return each("branches", (_, i) => `branch ${i + 1}`);
	if (kind === "for") return [body(`each ${own.each || "item"}`, "steps", own.steps)];
	return kind === "try" ? [body("try", "steps", own.steps), body("catch", "catch", own.catch)] : [];
}

/** Every step with its path, each before those inside it. @param {{steps: Step[], path?: string}} body @returns {{step: Step, path: string}[]} */
export function stepsOf({ steps, path = "steps" }) {
	return steps.flatMap((step, i) => [{ step, path: `${path}[${i}]` }, ...bodiesOf(step, `${path}[${i}]`).flatMap(stepsOf)]);
}

/** @param {string} field @param {string} parent */
export const isWithin = (field, parent) => field === parent || field.startsWith(`${parent}.`) || field.startsWith(`${parent}[`);
