// Asks for a key when the API wants one, and shows who is signed in.
import { caller, credential, onUnauthenticated } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { field, note } from "./widgets.js";

/** @type {Promise<string> | undefined} Requests that are refused together share one question. */
let asking;

/** @param {string} refusal @returns {Promise<string>} */
function ask(refusal) {
	// A header cannot carry other characters.
	const key = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off", ariaLabel: "API key or token" });
	const form = h(
		"form.stack",
		h("h2", "Sign in"),
		refusal && note("bad", refusal),
		field("API key or token", key, "It is kept in this tab only, until you close it."),
		h("button.primary", "Sign in"),
	);
	const box = h("dialog.narrow", { ariaLabel: "Sign in", onclose: () => box.isConnected && box.showModal() }, form);
	document.body.append(box);
	box.showModal();
	return new Promise((resolve) => {
		form.onsubmit = (event) => {
			event.preventDefault();
			box.remove();
			asking = undefined;
			resolve(key.value.trim());
		};
	});
}

export function callerBadge() {
	onUnauthenticated((refusal) => {
		asking ??= ask(refusal);
		return asking;
	});
	const node = h("span.caller");
	function signOut() {
		credential.forget();
		location.reload();
	}
	caller()
		.then((who) => who && h("span", { title: `Scopes: ${who.scopes.join(", ")}` }, `${who.name} · ${who.tenant}`))
		.catch((error) => h("span", { title: error.message }, "Unknown caller"))
		.then((name) => fill(node, name, credential.get() && h("button.quiet", { onclick: signOut }, "Sign out")));
	return node;
}
