// Builds elements. A string only ever becomes a text node.

/**
 * h("a.link.small", {href}, "text") makes <a class="link small">. The properties are optional.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag | `${Tag}.${string}`} selector
 * @param {Partial<HTMLElementTagNameMap[Tag]> | Child} [first]
 * @param {Child[]} rest
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(selector, first, ...rest) {
	const [tag, ...classes] = selector.split(".");
	const element = document.createElement(/** @type {Tag} */ (tag));
	if (classes.length) element.className = classes.join(" ");
	if (first?.constructor === Object) Object.assign(element, first);
	else rest.unshift(/** @type {Child} */ (first));
	return append(element, rest);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent @param {Child} child @returns {Parent}
 */
function append(parent, child) {
	if (Array.isArray(child)) for (const one of child) append(parent, one);
	else if (child || child === 0) parent.append(child instanceof Node ? child : String(child));
	return parent;
}

/**
 * Replaces an element's children.
 * @template {Element} Parent
 * @param {Parent} parent @param {Child[]} children
 */
export function fill(parent, ...children) {
	parent.replaceChildren();
	return append(parent, children);
}

/**
 * The content security policy forbids style attributes, but not this.
 * @template {HTMLElement} Styled
 * @param {Styled} element @param {Partial<CSSStyleDeclaration>} style
 */
export function styled(element, style) {
	Object.assign(element.style, style);
	return element;
}

/** Runs work once calls have stopped for a while. @param {number} ms @param {() => void} work */
export function debounced(ms, work) {
	let timer = 0;
	return () => {
		clearTimeout(timer);
		timer = setTimeout(work, ms);
	};
}

/** Whether a key press is meant for a field, not for a shortcut. @param {KeyboardEvent} event */
export const isTyping = (event) => event.target instanceof Element && event.target.closest("input, textarea, select, dialog") !== null;
