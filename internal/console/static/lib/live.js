// Keeps what is on a page up to date.
import { ApiError, pages, path, request } from "./api.js";
import { parse } from "./json.js";

const pause = 2000;

/** @typedef {(error?: unknown) => void} Trouble Is told of each failure, and with nothing once it has passed. */

/**
 * Repeats work until the page is left, but not while it is hidden.
 * @param {AbortSignal} signal @param {() => Promise<unknown>} work @param {Trouble} trouble
 */
export async function poll(signal, work, trouble) {
	for (;;) {
		await new Promise((resume) => setTimeout(resume, pause));
		if (signal.aborted) return;
		if (!document.hidden) await work().then(() => trouble(), trouble);
	}
}

/** @param {string} id @param {AbortSignal} signal @param {(event: RunEvent) => void} take */
export async function readEvents(id, signal, take) {
	for await (const page of pages(path`/v1/runs/${id}/events`, {}, signal)) page.events.forEach(take);
}

/**
 * Follows a run to its end, and resumes a stream that breaks. EventSource cannot send a key.
 * @param {string} id @param {number} after @param {AbortSignal} signal
 * @param {(events: RunEvent[]) => void} take @param {Trouble} trouble
 */
export async function watch(id, after, signal, take, trouble) {
	while (!signal.aborted) {
		// A browser opens only six connections to a server, so a hidden tab gives its own up.
		const changed = new AbortController();
		const open = AbortSignal.any([signal, changed.signal]);
		document.addEventListener("visibilitychange", () => changed.abort(), { signal: open });
		if (document.hidden) {
			await new Promise((resume) => open.addEventListener("abort", resume));
			continue;
		}
		try {
			const response = await request(path`/v1/runs/${id}/events`, { signal: open, headers: { Accept: "text/event-stream", "Last-Event-ID": String(after) } });
			trouble();
			for await (const frames of framesOf(response)) {
				const events = frames.filter(({ name }) => name !== "end" && name !== "error").map(({ data }) => data);
				after = events.at(-1)?.sequence ?? after;
				if (events.length) take(events);
				const last = frames.at(-1);
				if (last?.name === "end") return;
				if (last?.name === "error") throw new Error(last.data.message);
			}
			throw new Error("The connection to the server was lost.");
		} catch (error) {
			if (open.aborted) continue;
			trouble(error);
			if (error instanceof ApiError && [403, 404].includes(error.status)) return;
			await new Promise((resume) => setTimeout(resume, pause));
		}
	}
}

/** Yields the server-sent events of each chunk together. @param {Response} response */
async function* framesOf(response) {
	const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
	let rest = "";
	for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
		const frames = (rest + chunk.value).split("\n\n");
		rest = frames.pop() ?? "";
		yield frames.flatMap((frame) => {
			// In a regular expression, a dot would stop at U+2028 inside the JSON.
			const field = (/** @type {string} */ name) =>
				frame
					.split("\n")
					.find((line) => line.startsWith(name))
					?.slice(name.length);
			const data = field("data: ");
			return data ? [{ name: field("event: "), data: parse(data) }] : [];
		});
	}
}
