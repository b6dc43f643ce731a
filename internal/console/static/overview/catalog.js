// What steps can use. The API gives no address, key or other credential, so none can be shown.
import { get, list, listTools, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { when, word } from "../lib/format.js";
import { remember } from "../lib/navigation.js";
import { textBlock, valueBlock } from "../ui/values.js";
import { badge, dialog, empty, later, note, section, table, tabs } from "../ui/widgets.js";

/** @param {string} things @param {string} key */
const none = (things, key) => empty(`No ${things} yet`, "Add them under ", h("code", key), " in agentstep.yaml, then run ", h("code", "agentstep apply"), ".");

/** @param {string} name @param {() => Child} content */
const opener = (name, content) => h("button.link.strong", { onclick: () => dialog(name, content()) }, name);

async function tools() {
	const found = await listTools();
	return [
		Object.entries(found.errors).map(([service, error]) => note("warn", `The tools of ${service} could not be listed: ${error}`)),
		table(Object.entries(found.tools), [
			["Tool", ([name, tool]) => opener(name, () => [h("p", tool.description), section("Parameters", valueBlock(tool.parameters))]), "fit"],
			[
				"Effect",
				([, tool]) => [badge(word(tool.effect), tool.effect === "EFFECT_WRITE" ? "warn" : "plain"), tool.approval && [" ", badge("needs approval", "busy")]],
				"fit",
			],
			["Description", ([, tool]) => tool.description],
		]),
	];
}

async function roles() {
	/** @type {Role[]} */
	const all = await list("/v1/roles", "roles");
	/** @param {string} name */
	const versions = async (name) =>
		(await list(path`/v1/roles/${name}/versions`, "roles")).map((role) =>
			section(`Version ${role.version} · ${when(role.createTime)}`, textBlock(role.instructions)),
		);
	if (!all.length) return none("roles", "roles");
	return table(all, [
		["Role", ({ name }) => opener(name, () => later(versions(name))), "fit"],
		["Description", ({ description, instructions }) => description || h("span.clipped.muted", instructions)],
		["Version", ({ version }) => version, "num"],
	]);
}

async function providers() {
	/** @type {[Provider[], {models: Names}, Json]} */
	const [all, { models }, { prices }] = await Promise.all([list("/v1/providers", "providers"), get("/v1/models"), get("/v1/prices")]);
	/** @param {Provider} provider */
	function rates({ price, model, providers }) {
		const known = price ?? prices[model];
		return known ? `$${known.input} in, $${known.output} out` : !providers.length && h("span.muted", "no price");
	}
	if (!all.length) return none("providers", "providers");
	return table(all, [
		["Provider", ({ name }) => h("b", name)],
		["Type", ({ type }) => word(type)],
		["Model", ({ model, providers }) => providers.join(" → ") || model],
		[
			"Model roles",
			({ name }) =>
				h(
					"span.chips",
					Object.keys(models)
						.filter((role) => models[role] === name)
						.map((role) => badge(role)),
				),
		],
		["A million tokens", rates, "num"],
		["Version", ({ version }) => version, "num"],
	]);
}

async function connections() {
	/** @type {Connection[]} */
	const all = (await get("/v1/connections")).connections;
	if (!all.length) return none("connections", "connections");
	return table(all, [
		["Connection", (connection) => h("span.row", h("b", connection.name), connection.default && badge("default"))],
		["Service", ({ service }) => service],
		["Kind", ({ kind }) => kind],
		["Credentials, by name only", ({ credentials }) => credentials.join(", "), "mono"],
	]);
}

/** @param {Visit} visit */
export async function page({ query }) {
	const views = new Map(Object.entries({ Tools: tools, Roles: roles, Providers: providers, Connections: connections }));
	const node = h("div.page");
	/** @param {string} tab */
	function show(tab) {
		remember({ tab });
		fill(node, h("div.row.spread", h("h1", "Catalog"), tabs([...views.keys()], tab, show)), h("div.card", later((views.get(tab) ?? tools)())));
	}
	show(query.get("tab") ?? "Tools");
	return node;
}
