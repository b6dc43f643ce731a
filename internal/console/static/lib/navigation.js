// Addresses of pages, and the guard on leaving one with unsaved work.

/** @param {string} id */
export const runHref = (id) => `#/runs/${encodeURIComponent(id)}`;

/** @param {string} name @param {Names} [query] */
export const flowHref = (name, query) => `#/flows/${encodeURIComponent(name)}${queryString(query)}`;

/** Leaves out what is empty. @param {Record<string, string | number | undefined>} [query] */
export function queryString(query = {}) {
	const text = new URLSearchParams(Object.entries(query).flatMap(([key, value]) => (value ? [[key, String(value)]] : []))).toString();
	return text && `?${text}`;
}

/** Keeps a page's state in its address, without loading it again. @param {Names} query */
export function remember(query) {
	history.replaceState(null, "", (location.hash.split("?")[0] || "#/") + queryString(query));
}

let hasUnsaved = () => false;

/** @param {() => boolean} unsaved @param {AbortSignal} signal */
export function guardLeaving(unsaved, signal) {
	if (signal.aborted) return;
	hasUnsaved = () => !signal.aborted && unsaved();
	addEventListener("beforeunload", (event) => unsaved() && event.preventDefault(), { signal });
}

export const mayLeave = () => !hasUnsaved() || confirm("Leave without saving your changes?");
