// A flow while it is edited, as a form or as text. The server reads, checks and formats it.
import { ApiError, get, path, post } from "../lib/api.js";
import { debounced } from "../lib/dom.js";
import { pretty } from "../lib/json.js";

/** Fires `edit` at each edit, and `change` whenever there is something new to show about it. */
export class Draft extends EventTarget {
	/** @type {Flow | undefined} Absent while the text is not a flow. */ flow;
	/** @type {Finding[]} */ findings = [];
	/** @type {unknown} Why the last check could not be made. */ trouble;
	/** @type {Map<Element, Error>} Controls whose text is not in the flow, since it cannot be read. */ #unreadable = new Map();
	/** @type {"form" | "text"} Which of `flow` and `text` was edited last. */ #source = "text";
	/** @type {Set<Promise<unknown>>} Edits that wait for the server. */ #arriving = new Set();
	#edits = 0;
	#checked = -1;
	#soon = debounced(300, () => this.check().catch(() => {})); // `trouble` has the failure

	/** @param {string} name @param {number} version The latest stored, or 0. @param {string} text */
	constructor(name, version, text) {
		super();
		this.name = name;
		this.version = version;
		this.text = text;
		this.savedText = version ? text : "";
	}

	get isChecked() {
		return this.#checked === this.#edits;
	}

	get unsaved() {
		return !this.isChecked || this.text !== this.savedText || Boolean(this.#unread);
	}

	/** Why some text in the form is not in the flow. */
	get #unread() {
		return [...this.#unreadable].find(([node]) => node.isConnected)?.[1];
	}

	/** Asks first if that would lose text. */
	mayCloseForm() {
		return !this.#unread || confirm(`${this.#unread.message} Drop what you typed there?`);
	}

	/** Call after changing `flow`. */
	edited() {
		this.#touch("form");
	}

	/** @param {string} text */
	setText(text) {
		this.text = text;
		this.#touch("text");
	}

	/** @param {"form" | "text"} source */
	#touch(source) {
		this.#source = source;
		this.#edits++;
		this.#soon();
		this.dispatchEvent(new Event("edit"));
		this.dispatchEvent(new Event("change"));
	}

	/**
	 * Makes an edit that may fail. Until that control's next one succeeds, the draft cannot be tried or saved.
	 * @param {{node: Element, show: (error?: unknown) => void}} errors @param {() => unknown} edit
	 */
	async attempt(errors, edit) {
		const done = (async () => edit())().then(
			() => void this.#unreadable.delete(errors.node),
			(error) => this.#unreadable.set(errors.node, error),
		);
		this.#arriving.add(done);
		await done;
		this.#arriving.delete(done);
		errors.show(this.#unreadable.get(errors.node));
		this.edited();
	}

	/** Brings `flow`, `text` and `findings` up to date with every edit. */
	async check() {
		try {
			await Promise.all(this.#arriving);
			while (!this.isChecked) await this.#checkOnce();
			this.trouble = undefined;
		} catch (error) {
			this.trouble = error;
			throw error;
		} finally {
			this.dispatchEvent(new Event("change"));
		}
	}

	async #checkOnce() {
		const [edits, fromForm] = [this.#edits, this.#source === "form"];
		const found = await post("/v1/drafts:check", { text: fromForm ? pretty(this.flow) : this.text, format: fromForm });
		if (edits !== this.#edits || this.isChecked) return;
		// The form holds on to parts of `flow`, so that is replaced only for an edit of the text.
		if (fromForm) this.text = found.text;
		else this.flow = found.flow;
		this.findings = found.findings;
		this.#checked = edits;
	}

	/** The flow, if nothing is wrong with it. */
	async valid() {
		await this.check();
		if (this.#unread) throw this.#unread;
		const first = this.findings.find(({ severity }) => severity === "SEVERITY_ERROR");
		if (first || !this.flow) throw new Error(`Mend this first: ${first?.field && `${first.field}: `}${first?.message}`);
		return this.flow;
	}

	/** Whether a new version was stored. */
	async save() {
		const flow = await this.valid();
		const text = this.text;
		const known = flow.name === this.name ? this.version : 0;
		const latest = await latestVersion(flow.name);
		if (latest !== known && !confirm(`Version ${latest} of “${flow.name}” is stored, and this draft does not start from it. Save over it?`))
			throw new Error("Not saved.");
		const { name, version } = await post("/v1/flows", flow);
		Object.assign(this, { name, version, savedText: text });
		this.dispatchEvent(new Event("change"));
		return version !== latest;
	}
}

/** 0 if there is no such flow. @param {string} name @returns {Promise<number>} */
export const latestVersion = (name) =>
	get(path`/v1/flows/${name}`).then(
		({ version }) => version,
		(error) => (error instanceof ApiError && error.status === 404 ? 0 : Promise.reject(error)),
	);

/** @param {string} name @param {number} version @returns {Promise<string>} */
export const textOf = async (name, version) => (await get(path`/v1/flows/${name}@${version}/yaml`)).text;
