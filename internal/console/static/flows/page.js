// The editor of one flow: its steps, its YAML and its versions.
import { fill, h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { flowHref, guardLeaving, queryString } from "../lib/navigation.js";
import { action, badge, errorSlot, later, tabs } from "../ui/widgets.js";
import { Draft, latestVersion, textOf } from "./draft.js";
import { stepsView } from "./steps.js";
import { versionsView } from "./versions.js";
import { yamlView } from "./yaml.js";

/** @param {string} name */
const firstDraft = (name) => `name: ${JSON.stringify(name)}
inputSchema:
  type: object
  properties: {text: {type: string}}
steps:
  - name: Read
    agent:
      prompt: |
        Say in one sentence what this is about.
        {{input.text}}
`;

/** @param {Visit} visit */
export async function page({ name, query, signal }) {
	const version = await latestVersion(name);
	if (!version && !query.has("new")) throw new Error(`There is no flow “${name}”.`);
	const draft = new Draft(name, version, version ? await textOf(name, version) : firstDraft(name));
	await draft.check();

	const [title, strip, body, errors, trouble] = [h("div.row"), h("div"), h("div.work"), errorSlot(), errorSlot()];
	const state = { step: query.get("step") ?? "", tab: "Steps", samples: new Map() };
	let saved = "";
	let closing = new AbortController();
	/** @param {string} tab */
	async function show(tab) {
		if (!draft.mayCloseForm()) return;
		closing.abort();
		closing = new AbortController();
		const open = AbortSignal.any([signal, closing.signal]);
		state.tab = tab;
		fill(strip, tabs(["Steps", "YAML", "Versions"], tab, show));
		/** @param {string} text */
		function restore(text) {
			draft.setText(text);
			show("YAML");
		}
		const views = { Steps: () => stepsView(draft, state, open), YAML: () => yamlView(draft, open), Versions: () => versionsView(draft, restore) };
		fill(body, later(draft.check().then(async () => views[/** @type {keyof typeof views} */ (tab)]())));
	}
	function drawTitle() {
		const wrong = draft.findings.filter(({ severity }) => severity === "SEVERITY_ERROR").length;
		const runs = h("a", { href: `#/runs${queryString({ flow: draft.name })}` }, "Runs");
		fill(
			title,
			h("h1", draft.name),
			draft.version > 0 && [badge(`v${draft.version}`), runs],
			draft.unsaved ? badge("unsaved", "warn") : saved && badge(saved, "good"),
			wrong > 0 && badge(plural(wrong, "error"), "bad"),
		);
		trouble.show(draft.trouble);
	}
	async function save() {
		saved = (await draft.save()) ? `Saved as version ${draft.version}` : "Nothing differs, so there is no new version";
		if (signal.aborted) return;
		history.replaceState(null, "", flowHref(draft.name));
		drawTitle();
		if (state.tab === "Versions") show(state.tab);
	}

	draft.addEventListener("change", drawTitle);
	draft.addEventListener("edit", () => errors.show());
	guardLeaving(() => draft.unsaved, signal);
	drawTitle();
	show(state.tab);
	return h("div.page.full", h("div.row.spread", title, h("div.row", strip, action("Save version", errors, save, "primary"))), trouble.node, errors.node, body);
}
