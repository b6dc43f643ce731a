// A flow as text, with its findings on their lines and its diagram beside it.
import { fill, h } from "../lib/dom.js";
import { textBox } from "../ui/widgets.js";
import { diagram } from "./diagram.js";
import { findingNote, findingTone, follow } from "./findings.js";

/** @param {import("./draft.js").Draft} draft @param {AbortSignal} signal */
export function yamlView(draft, signal) {
	const [gutter, findings, map] = [h("div.gutter", { ariaHidden: "true" }), h("div.slot.footer"), h("div.card.pane.map")];
	const box = textBox("textarea.mono", "YAML", draft.text, (text) => draft.setText(text));
	box.setAttribute("wrap", "off");
	box.onscroll = () => {
		gutter.scrollTop = box.scrollTop;
	};
	box.onkeydown = (event) => {
		if (event.key !== "Enter" || event.isComposing) return;
		event.preventDefault();
		const line =
			box.value
				.slice(0, box.selectionStart ?? 0)
				.split("\n")
				.at(-1) ?? "";
		document.execCommand("insertText", false, `\n${" ".repeat(/^[ -]*/.exec(line)?.[0].length ?? 0)}`);
	};

	/** @param {number} line */
	function goTo(line) {
		const lines = box.value.split("\n");
		const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
		box.focus();
		box.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
		box.scrollTop = ((line - 5) * box.scrollHeight) / lines.length;
	}
	/** @param {Step} step */
	const goToStep = ({ name }) => goTo(1 + box.value.split("\n").findIndex((line) => line.replace(/["']/g, "").includes(`name: ${name}`)) || 1);

	follow(draft, signal, () => {
		const numbers = box.value.split("\n").map((_, i) => {
			const finding = draft.findings.find(({ line }) => line === i + 1);
			return finding ? h(`div.flagged.${findingTone(finding)}`, { title: finding.message }, i + 1) : h("div", i + 1);
		});
		fill(gutter, numbers).scrollTop = box.scrollTop;
		fill(
			findings,
			draft.findings.map((finding) => findingNote(finding, h("button.link", { onclick: () => goTo(finding.line) }, `Line ${finding.line}`))),
		);
		map.classList.toggle("stale", !draft.flow);
		if (draft.flow) fill(map, diagram(draft.flow, draft.findings, "", goToStep));
	});
	return h("div.split.yaml", h("div.card.decision", h("div.code", gutter, box), findings), map);
}
