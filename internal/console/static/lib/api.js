// The client of the REST API.
import { parse, stringify } from "./json.js";
import { queryString } from "./navigation.js";

export class ApiError extends Error {
	/** @param {number} status @param {string} message */
	constructor(status, message) {
		super(message);
		this.status = status;
	}
}

/** @type {(refusal: string) => Promise<string>} */
let askForKey = (refusal) => Promise.reject(new ApiError(401, refusal));

/** @param {typeof askForKey} ask */
export function onUnauthenticated(ask) {
	askForKey = ask;
}

export const credential = {
	get: () => sessionStorage.getItem("credential"),
	forget: () => sessionStorage.removeItem("credential"),
};

/** @param {Response} response */
async function failure(response) {
	const message = await response.json().then(
		(body) => body.message,
		() => "",
	);
	return new ApiError(response.status, message || `The server answered with HTTP ${response.status}.`);
}

/**
 * Gives only a response that is a success. After a 401 it asks for a key and tries again.
 * @param {string} path @param {RequestInit & {headers?: Names}} options
 */
export async function request(path, options) {
	for (;;) {
		const key = credential.get();
		const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
		const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch((error) => {
			throw options.signal?.aborted ? error : new ApiError(0, "The server cannot be reached.");
		});
		if (response.ok) return response;
		const error = await failure(response);
		if (error.status !== 401) throw error;
		if (key === credential.get()) sessionStorage.setItem("credential", await askForKey(key ? error.message : ""));
	}
}

/** Escapes what goes into a path: path`/v1/runs/${id}`. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @typedef {Record<string, string | number | undefined>} Query */
/** @param {string} route @param {Query} [query] @param {AbortSignal} [signal] */
export async function get(route, query, signal) {
	return parse(await (await request(route + queryString(query), { signal })).text());
}

/** @param {string} route @param {Json} [body] @param {AbortSignal} [signal] */
export async function post(route, body = {}, signal = undefined) {
	const response = await request(route, { method: "POST", headers: { "Content-Type": "application/json" }, body: stringify(body), signal });
	return parse(await response.text());
}

/** @param {string} route @param {Query} [query] @param {AbortSignal} [signal] @returns {AsyncGenerator<Json>} */
export async function* pages(route, query, signal) {
	let pageToken = "";
	do {
		const page = await get(route, { ...query, pageToken }, signal);
		yield page;
		pageToken = page.nextPageToken;
	} while (pageToken);
}

/**
 * Reads pages until it has them all, or at least the most asked for.
 * @param {string} route @param {string} key @param {{query?: Query, signal?: AbortSignal, most?: number}} [options]
 * @returns {Promise<Json[] & {more: boolean}>}
 */
export async function list(route, key, { query, signal, most = Infinity } = {}) {
	const items = Object.assign(/** @type {Json[]} */ ([]), { more: false });
	for await (const page of pages(route, query, signal)) {
		items.push(...page[key]);
		items.more = Boolean(page.nextPageToken);
		if (items.length >= most) break;
	}
	return items;
}

/** Every tool, with why any service could not be asked. @returns {Promise<{tools: Record<string, Tool>, errors: Names}>} */
export async function listTools() {
	const found = { tools: Object.create(null), errors: Object.create(null) };
	for await (const page of pages("/v1/tools")) {
		Object.assign(found.tools, page.tools);
		Object.assign(found.errors, page.errors);
	}
	return found;
}

/** Null on a server without authentication. @returns {Promise<Caller | null>} */
export async function caller() {
	const found = await get("/v1/caller");
	return found.authenticated ? found : null;
}
