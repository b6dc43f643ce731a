// A text area that completes references after {{.
import { path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { textBox } from "../ui/widgets.js";

/** @param {import("./step-form.js").Editing} editing @param {"prompt" | "systemPrompt"} key @param {string} label @param {string} placeholder */
export function promptEditor({ draft, flow, step, agent }, key, label, placeholder) {
	const menu = h("div.menu", { role: "listbox", ariaLabel: "References", onmousedown: (event) => event.preventDefault() });
	const box = textBox("textarea.mono", label, agent[key] ?? "", changed, placeholder);
	box.classList.add(key);
	/** @type {{path: string, type: string, description: string, example: string}[]} */
	let suggestions = [];
	let [replaces, active, asked] = ["", 0, 0];
	/** The request whose first suggestion was accepted before it arrived. */
	let accepted = -1;
	const cursor = () => box.selectionStart ?? 0;

	function changed() {
		agent[key] = box.value;
		draft.edited();
		suggest();
	}
	function close() {
		asked++;
		suggestions = [];
		fill(menu);
	}
	async function suggest() {
		const text = box.value.slice(0, cursor());
		if (!/(?<!\\)\{\{[^{}\n]*$/.test(text)) return close();
		const mine = ++asked;
		suggestions = []; // they were for other text
		const found = await post(path`/v1/flows/${flow.name}:suggest`, { step: step.name, text, flow }).catch((error) => ({ suggestions: [], error }));
		if (mine !== asked) return;
		({ suggestions, replaces } = found);
		active = 0;
		draw();
		if (accepted === mine) accept(0);
		if (found.error) fill(menu, h("p.muted", `No suggestions: ${found.error.message}`));
	}
	function draw() {
		const options = suggestions.map(({ path, type, description, example }, i) =>
			h(
				"div",
				{ role: "option", ariaSelected: String(i === active), onclick: () => accept(i) },
				h("span.mono", path),
				h("span.muted.clipped", [type, description || example].filter(Boolean).join(" · ")),
			),
		);
		fill(menu, options);
		options[active]?.scrollIntoView({ block: "nearest" });
	}
	/** An object stays open, so that a dot goes on into it. @param {number} i */
	function accept(i) {
		if (!suggestions[i]) return;
		const { path, type } = suggestions[i];
		const closed = /^[^{\n]*\}\}/.test(box.value.slice(cursor()));
		box.setSelectionRange(cursor() - replaces.length, cursor());
		// Unlike setting the value, this can be undone.
		document.execCommand("insertText", false, closed ? path : `${path}}}`);
		if (type === "object" && !closed) box.setSelectionRange(cursor() - 2, cursor() - 2);
		close();
	}
	box.onblur = close;
	box.onclick = close;
	box.onkeydown = (event) => {
		const move = { ArrowDown: 1, ArrowUp: suggestions.length - 1 }[event.key];
		if (["Escape", "ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) return close();
		if (!menu.querySelector("[role=option]") || event.isComposing) return;
		const accepts = event.key === "Enter" || event.key === "Tab";
		if (accepts && !suggestions.length) accepted = asked;
		else if (accepts) accept(active);
		else if (move !== undefined && suggestions.length) {
			active = (active + move) % suggestions.length;
			draw();
		} else return;
		event.preventDefault();
	};
	return h("div.completing", box, menu);
}
