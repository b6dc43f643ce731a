// Words and figures for people.

/** STATE_SUCCEEDED gives "succeeded", and KIND_UNKNOWN_OUTCOME "unknown outcome". @param {string} name */
export const word = (name) =>
	name
		.slice(name.indexOf("_") + 1)
		.toLowerCase()
		.replaceAll("_", " ");

const counts = new Intl.NumberFormat("en");
/** @param {number} n */
export const count = (n) => counts.format(n);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} ms */
export function duration(ms) {
	if (ms < 999.5) return `${Math.max(0, Math.round(ms))} ms`;
	if (ms < 60e3) return `${(ms / 1e3).toFixed(1)} s`;
	if (ms < 3600e3) return `${(ms / 60e3).toFixed(1)} min`;
	return ms < 48 * 3600e3 ? `${(ms / 3600e3).toFixed(1)} h` : `${Math.round(ms / 86400e3)} d`;
}

/** @param {Run} run */
export const elapsed = (run) => (run.endTime ? Date.parse(run.endTime) : Date.now()) - Date.parse(run.createTime);

/** A cost that lacks a price is never shown as if it were whole. @param {Cost} [cost] */
export function money(cost) {
	const usd = Number(cost?.usd ?? 0);
	if (!usd) return cost?.complete === false ? "unpriced" : "";
	return `${cost?.complete ? "" : "≥ "}$${usd < 0.0001 ? usd.toFixed(6) : usd.toFixed(usd < 1 ? 4 : 2)}`;
}

/** @param {Usage} [usage] */
export const tokens = (usage) => (usage?.totalTokens ? count(usage.totalTokens) : "");

/** Rounds down, so that a score just under a gate never reads as the gate. @param {number} value */
export const score = (value) => (Math.floor(value * 100 + 1e-9) / 100).toFixed(2);

const times = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
/** @param {string | number} time */
export const when = (time) => times.format(new Date(time));

/** The end of an id, since its start is only the time. @param {string} id */
export const shortId = (id) => id.slice(-8);

/** @param {Run} run */
export const runName = (run) => run.flow || "Single step";

/** @param {{step: string, iterations: number[]}} place */
export const placeName = ({ step, iterations }) => step + iterations.map((i) => ` [${i}]`).join("");
