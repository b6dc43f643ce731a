// The stored flows.
import { list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { flowHref, queryString } from "../lib/navigation.js";
import { dialog, empty, field, table } from "../ui/widgets.js";
import { stepsOf } from "./tree.js";

/** @param {Visit} visit */
export async function page({ signal }) {
	/** @type {Flow[]} */
	const flows = await list("/v1/flows", "flows", { signal });
	const all = table(flows, [
		["Flow", ({ name }) => h("a.strong", { href: flowHref(name) }, name)],
		["Description", ({ description }) => description],
		["Steps", (flow) => stepsOf(flow).length, "num"],
		["Version", ({ version }) => version, "num"],
		["Saved", ({ createTime }) => createTime && when(createTime), "num"],
		["", ({ name }) => h("a", { href: `#/runs${queryString({ flow: name })}` }, "Runs"), "num"],
	]);
	const none = empty("No flows yet", "Start one with New flow, or store your files with ", h("code", "agentstep apply"), ".");
	return h(
		"div.page",
		h("div.row.spread", h("h1", "Flows"), h("button.primary", { onclick: askForName }, "New flow")),
		h("div.card", flows.length ? all : none),
	);
}

function askForName() {
	const name = h("input", { required: true, ariaLabel: "Name", placeholder: "check-bill" });
	const form = h("form.stack", field("Name", name, "Letters, digits, spaces, _ . and -"), h("button.primary", "Open in the editor"));
	form.onsubmit = (event) => {
		event.preventDefault();
		location.hash = flowHref(name.value.trim(), { new: "1" });
	};
	dialog("New flow", form).classList.add("narrow");
}
