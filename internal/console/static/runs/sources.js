// What a step was given, with inserted values, unresolved references and evidence marked.
import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { asText } from "../lib/json.js";
import { byteOffsets, markedBlock, valueBlock } from "../ui/values.js";
import { badge, later, note, section } from "../ui/widgets.js";

/** @typedef {import("./journal.js").Row} Row */
/** @typedef {import("../ui/values.js").Mark} Mark */

/** @param {string} text @param {(reference: string) => boolean} isUnresolved @returns {Mark[]} */
export function unresolvedMarks(text, isUnresolved) {
	return [...text.matchAll(/\{\{(.*?)\}\}/gs)]
		.filter((match) => isUnresolved(match[1].trim()))
		.map((match) => ({ start: match.index, end: match.index + match[0].length, kind: "unresolved", title: "This reference has no value" }));
}

/** @param {Attachment} attachment */
export function attachmentView({ name, mimeType, file, url }) {
	const title = h("div.row", h("b", name), badge(mimeType));
	if (!file) return h("div", title, h("p.muted", `The provider fetched it from ${url}`));
	// The server sends a file only as a download, so the link never opens it as a page.
	const signed = post(path`/v1/files/${file}:sign`).then((link) => [
		mimeType.startsWith("image/") && h("img.document", { src: link.url, alt: name }),
		h("a", { href: link.url, download: name }, "Download"),
	]);
	return h("div.stack.tight", title, later(signed));
}

/**
 * `focus` brings out the evidence for one field.
 * @param {Row} pass @param {Confidence} [confidence]
 */
export function sourcesView(pass, confidence) {
	const prompt = pass.last("promptResolved");
	const evidence = Object.entries(confidence?.fields ?? {}).flatMap(([field, scored]) => scored.evidence.map((one) => ({ ...one, field })));
	const fields = Object.keys(confidence?.fields ?? {});
	/** @type {string | undefined} A field can be chosen before a document's text has arrived. */
	let chosen;

	/** @param {string} text @param {(one: Evidence) => boolean} isHere @param {Span[]} [inserted] */
	function block(text, isHere, inserted) {
		const at = byteOffsets(text);
		/** @type {(span: Span, kind: string, title: string) => Mark} */
		const mark = (span, kind, title) => ({ start: at(span.start), end: at(span.end), kind, title });
		const data = (inserted ?? []).map((span) => mark(span, "inserted", `From ${span.name}`));
		const missing = inserted ? unresolvedMarks(text, (reference) => Boolean(prompt?.unresolved.includes(reference))) : [];
		return markedBlock(text, [
			...data,
			...missing.filter(({ start }) => !data.some((span) => span.start <= start && start < span.end)),
			...evidence.filter(isHere).map((one) => mark(one, `evidence field-${fields.indexOf(one.field)}`, `Evidence for ${one.field}`)),
		]);
	}

	const results = pass.children
		.flatMap((round) => round.children)
		.flatMap((call) => {
			const event = call.events.findLast(({ toolReturned }) => toolReturned?.result !== undefined);
			const isHere = (/** @type {Evidence} */ one) => one.source === "toolResult" && one.round === event?.round && one.index === event?.toolReturned?.index;
			if (!event) return [];
			const [title, result] = [`Result of ${call.title}`, event.toolReturned?.result];
			return evidence.some(isHere) ? section(title, block(asText(result), isHere)) : h("details", h("summary", title), valueBlock(result));
		});
	/** @param {string} file */
	const textOf = (file) =>
		get(path`/v1/files/${file}/text`).then(
			({ text, warning }) => [warning && note("warn", warning), block(text, (one) => one.file === file)],
			// A scan has no text, which is no fault.
			(error) => (error.status === 400 ? h("p.muted", error.message) : Promise.reject(error)),
		);
	const pdfs = prompt?.attachments.filter(({ mimeType }) => mimeType === "application/pdf") ?? [];
	const documents = [...new Map([...pdfs, ...evidence].flatMap(({ file, name }) => (file ? [[file, name]] : [])))].map(([file, name]) =>
		section(
			`Text of ${name}`,
			later(textOf(file), () => chosen === undefined || focus(chosen)),
		),
	);
	const node = h("div.stack.sources");
	if (prompt) {
		const legend = h("span.legend", prompt.promptData.length > 0 && h("mark.inserted", "inserted"), evidence.length > 0 && h("mark.evidence", "evidence"));
		fill(
			node,
			prompt.unresolved.length > 0 && note("warn", `Sent with no value for ${prompt.unresolved.map((name) => `{{${name}}}`).join(", ")}`),
			section(
				["Prompt", legend],
				block(prompt.prompt, (one) => one.source === "prompt", prompt.promptData),
			),
			section("Documents", prompt.attachments.map(attachmentView)),
			documents,
			results,
			h(
				"details",
				h("summary", "System prompt"),
				block(prompt.systemPrompt, (one) => one.source === "systemPrompt", prompt.systemPromptData),
			),
		);
	}

	/** @param {string} field */
	function focus(field) {
		chosen = field;
		for (const mark of node.querySelectorAll("mark.focused")) mark.classList.remove("focused");
		const marks = node.querySelectorAll(`mark.field-${fields.indexOf(field)}`);
		for (const mark of marks) mark.classList.add("focused");
		marks[0]?.closest("details")?.setAttribute("open", "");
		marks[0]?.scrollIntoView({ block: "nearest" });
	}
	return { node, focus };
}
