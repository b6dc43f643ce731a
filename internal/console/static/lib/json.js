// JSON that keeps its digits and its key order, neither of which JSON.parse does.

/** A number that a double would not give back as it was written. */
class ExactNumber {
	/** @param {string} text */
	constructor(text) {
		this.text = text;
	}
	toString() {
		return this.text;
	}
	valueOf() {
		return Number(this.text);
	}
}

/** @param {Json} value */
export const isNumber = (value) => typeof value === "number" || value instanceof ExactNumber;

/** An object or a list. @param {Json} value @returns {boolean} */
export const isContainer = (value) => typeof value === "object" && value !== null && !isNumber(value);

/** The rest of a string that has no escape and no control character. */
const plainString = /[ !#-[\]-\uffff]*"/y;
const scalar = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y;

/** @param {string} text @returns {Json} */
export function parse(text) {
	let at = 0;
	/** @param {string} problem */
	const invalid = (problem) => new SyntaxError(`Not valid JSON: ${problem} on line ${text.slice(0, at).split("\n").length}.`);
	function peek() {
		while (text[at] === " " || text[at] === "\n" || text[at] === "\t" || text[at] === "\r") at++;
		return text[at];
	}
	/** @param {string} mark */
	function take(mark) {
		if (peek() !== mark) throw invalid(`expected ${mark}`);
		at++;
	}
	/** @returns {string} */
	function string() {
		take('"');
		const start = at - 1;
		plainString.lastIndex = at;
		if (plainString.test(text)) {
			at = plainString.lastIndex;
			return text.slice(start + 1, at - 1);
		}
		while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
		try {
			return JSON.parse(text.slice(start, ++at));
		} catch {
			at = start;
			throw invalid("a broken string");
		}
	}
	/** @param {string} close @param {() => void} item */
	function items(close, item) {
		at++;
		for (let first = true; peek() !== close; first = false) {
			if (!first) take(",");
			item();
		}
		at++;
	}
	function object() {
		const members = Object.create(null);
		/** @type {string[]} */
		const keys = [];
		items("}", () => {
			const key = string();
			if (key in members) throw invalid(`the key ${JSON.stringify(key)} is repeated`);
			take(":");
			keys.push(key);
			members[key] = value();
		});
		return keys.some((key) => key[0] >= "0" && key[0] <= "9") ? inOrder(members, keys) : members;
	}
	/** @returns {Json} */
	function value() {
		const first = peek();
		if (first === '"') return string();
		if (first === "{") return object();
		if (first === "[") {
			/** @type {Json[]} */
			const list = [];
			items("]", () => list.push(value()));
			return list;
		}
		scalar.lastIndex = at;
		const word = scalar.exec(text)?.[0];
		if (!word) throw invalid("expected a value");
		at += word.length;
		const plain = JSON.parse(word);
		return String(plain) === word ? plain : new ExactNumber(word);
	}
	const result = value();
	if (peek() !== undefined) throw invalid("text after the end");
	return result;
}

/** JavaScript would list keys such as "10" first. @param {object} members @param {string[]} keys */
function inOrder(members, keys) {
	return new Proxy(members, { ownKeys: () => [...new Set([...keys.filter((key) => key in members), ...Object.keys(members)])] });
}

/** @param {Json} value @param {string} [indent] @param {string} [margin] @returns {string} */
export function stringify(value, indent = "", margin = indent && "\n") {
	if (!isContainer(value)) return isNumber(value) ? String(value) : JSON.stringify(value);
	const inner = margin + indent;
	const [open, close] = Array.isArray(value) ? "[]" : "{}";
	const parts = Array.isArray(value)
		? value.map((item) => stringify(item, indent, inner))
		: Object.entries(value).flatMap(([key, member]) =>
				member === undefined ? [] : `${JSON.stringify(key)}:${indent && " "}${stringify(member, indent, inner)}`,
			);
	return parts.length ? open + inner + parts.join(`,${inner}`) + margin + close : open + close;
}

/** @param {Json} value */
export const pretty = (value) => stringify(value, "  ");

/** A string as it is, and anything else as JSON. @param {Json} value */
export const asText = (value) => (typeof value === "string" ? value : stringify(value));

/** @typedef {{path: string, value: Json, set: (value: Json) => void}} Leaf */
/**
 * The values at the ends of a JSON value, by paths as the API spells them: lines[0].amount.
 * @param {Json} parent @param {string} [path] @returns {Leaf[]}
 */
export function leaves(parent, path = "") {
	return Object.entries(parent).flatMap(([key, value]) => {
		let part = /^[A-Za-z_$][\w$-]*$/.test(key) ? `${path && "."}${key}` : `[${JSON.stringify(key)}]`;
		if (Array.isArray(parent)) part = `[${key}]`;
		if (isContainer(value) && Object.keys(value).length) return leaves(value, path + part);
		return { path: path + part, value, set: (/** @type {Json} */ next) => Reflect.set(parent, key, next) };
	});
}
