// A list whose items can be added and removed.
import { fill, h } from "../lib/dom.js";

/**
 * @template Item
 * @param {Item[]} items Changed in place.
 * @param {{noun: string, blank: () => Item, cells: (item: Item) => Child, changed: () => void}} options
 */
export function editableRows(items, { noun, blank, cells, changed }) {
	const node = h("div.stack.tight");
	/** @param {Item} item */
	function row(item) {
		const line = h("div.line", cells(item), h("button.quiet", { ariaLabel: `Remove ${noun}`, onclick: remove }, "✕"));
		function remove() {
			items.splice(items.indexOf(item), 1);
			line.remove();
			changed();
		}
		return line;
	}
	function add() {
		const line = row(items[items.push(blank()) - 1]);
		adder.before(line);
		line.querySelector("input")?.focus();
		changed();
	}
	const adder = h("div", h("button", { onclick: add }, `Add ${noun}`));
	return fill(node, items.map(row), adder);
}
