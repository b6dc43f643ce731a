// A flow's versions, and what changed between any two.
import { list, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { diffBlock } from "../ui/values.js";
import { action, empty, errorSlot, later, select } from "../ui/widgets.js";
import { textOf } from "./draft.js";

const unsaved = -1;

/** @param {import("./draft.js").Draft} draft @param {(text: string) => void} restore */
export async function versionsView(draft, restore) {
	if (!draft.version) return h("div.card", empty("Not saved yet", "Each save that changes the flow adds a version here."));
	/** @type {Flow[]} */
	const versions = await list(path`/v1/flows/${draft.name}/versions`, "flows");
	const numbers = [...(draft.unsaved ? [unsaved] : []), ...versions.map(({ version }) => version)];
	const [queue, pane, errors] = [h("div.card.queue", { role: "listbox", ariaLabel: "Versions" }), h("div.card.pane.stack"), errorSlot()];
	const title = (/** @type {number} */ version) => (version === unsaved ? "Unsaved draft" : `Version ${version}`);
	const read = async (/** @type {number} */ version) => (version === unsaved ? draft.text : version ? textOf(draft.name, version) : "");

	/** @param {number} version @param {number} base */
	function show(version, base = numbers[numbers.indexOf(version) + 1] ?? 0) {
		const entries = numbers.map((number) => {
			const time = versions.find((flow) => flow.version === number)?.createTime;
			return h(
				"button.entry",
				{ role: "option", ariaSelected: String(number === version), onclick: () => show(number) },
				h("b", title(number)),
				time && h("span.muted", when(time)),
			);
		});
		fill(queue, entries);
		/** @type {[string, string][]} */
		const bases = numbers.filter((number) => number !== version).map((number) => [String(number), title(number)]);
		async function edit() {
			if (!draft.unsaved || confirm("Replace your unsaved changes?")) restore(await read(version));
		}
		fill(
			pane,
			h(
				"div.row.spread",
				h(
					"div.row",
					h("h3", title(version)),
					h("span.muted", "compared with"),
					select("Compared with", [...bases, ["0", "nothing"]], String(base), (other) => show(version, Number(other))),
				),
				version !== unsaved && action("Edit from this version", errors, edit),
			),
			errors.node,
			later(Promise.all([read(base), read(version)]).then(([before, after]) => diffBlock(before.trimEnd(), after.trimEnd()))),
		);
	}
	show(numbers[0]);
	return h("div.split.inbox", queue, pane);
}
