// Folds a run's events into the rows of its timeline.
import { placeName, word } from "../lib/format.js";

/** @typedef {import("../ui/widgets.js").Tone} Tone */

/** A stretch of a run: the whole, one pass of a step, a round, a tool call or a decision. */
export class Row {
	/** @type {Row[]} */ children = [];
	/** @type {RunEvent[]} */ events = [];
	/** @type {Tone} */ tone = "busy";
	/** @type {number | undefined} */ end;
	/** @type {ToolCall | undefined} What the model asked of a tool. */ asked;
	/** Text that the model is still writing. */ writing = "";
	/** Counts changes, so that a view is drawn again only after one. */ revision = 0;
	depth = 0;
	remark = "";
	usage = { promptTokens: 0, cachedTokens: 0, completionTokens: 0, totalTokens: 0 };
	cost = { usd: 0, complete: true };

	/** @param {"run" | "step" | "round" | "call" | "decision"} kind @param {string} title @param {number} start @param {Row} [parent] */
	constructor(kind, title, start, parent) {
		this.kind = kind;
		this.title = title;
		this.start = start;
		this.parent = parent;
		this.depth = parent ? parent.depth + 1 : 0;
		parent?.children.push(this);
	}

	/** @template {keyof RunEvent} Kind @param {Kind} kind */
	all(kind) {
		return this.events.flatMap((event) => (event[kind] ? [/** @type {NonNullable<RunEvent[Kind]>} */ (event[kind])] : []));
	}

	/** @template {keyof RunEvent} Kind @param {Kind} kind */
	last(kind) {
		return this.all(kind).at(-1);
	}

	/** This row and those inside it, in the order that they are shown. @returns {Row[]} */
	flat(into = /** @type {Row[]} */ ([])) {
		into.push(this);
		for (const child of this.children) child.flat(into);
		return into;
	}

	/** @param {number | undefined} time @param {Tone} tone @param {string} [remark] */
	settle(time, tone, remark = "") {
		Object.assign(this, { end: time, tone, remark, writing: "" });
		this.revision++;
	}

	/** @param {Spending} spent */
	charge(spent) {
		for (const key of /** @type {(keyof Usage)[]} */ (Object.keys(this.usage))) this.usage[key] += spent.usage?.[key] ?? 0;
		this.cost.usd += Number(spent.cost?.usd ?? 0);
		this.cost.complete &&= spent.cost?.complete ?? true;
		this.parent?.charge(spent);
	}
}

export class Journal {
	root = new Row("run", "Run", 0);
	sequence = 0;
	/** @type {Map<string, Row>} */
	#rows = new Map();
	/** @type {Map<Row, number>} When each step's last event happened, which is when its next round began. */
	#latest = new Map();

	/** @param {{step: string, iterations: number[]}} place */
	pass({ step, iterations }) {
		return this.#rows.get(JSON.stringify([step, iterations]));
	}

	/** @param {RunEvent} event */
	add(event) {
		const time = Date.parse(event.time);
		this.sequence = event.sequence;
		// A RunWaiting names a step, but not which pass of it.
		const row = event.step && !event.runWaiting ? this.#inStep(event, time) : this.#inRun(event, time);
		if (!event.textDelta) row.events.push(event);
		row.revision++;
		const spent = event.modelReplied ?? event.modelFailed ?? event.toolReturned;
		if (spent) row.charge(spent);
	}

	/** @param {unknown[]} key @param {() => Row} make */
	#row(key, make) {
		const id = JSON.stringify(key);
		const row = this.#rows.get(id) ?? make();
		this.#rows.set(id, row);
		return row;
	}

	/** @param {RunEvent} event @param {number} time */
	#inRun(event, time) {
		if (event.runStarted) this.root.start = time;
		if (event.runWaiting) this.root.tone = "warn";
		if (event.runResumed) this.#decided(event.runResumed, time);
		if (event.runEnded) {
			for (const row of this.root.flat()) if (row.end === undefined) row.settle(time, "plain", "did not finish");
			const { state } = event.runEnded;
			this.root.settle(time, state === "STATE_SUCCEEDED" ? "good" : "bad", word(state));
		}
		return this.root;
	}

	/** @param {RunResumed} resumed @param {number} time */
	#decided(resumed, time) {
		this.root.tone = "busy";
		const row = this.#rows.get(JSON.stringify([resumed.pendingId]));
		row?.settle(time, /REJECT|FAIL|EXPIRE/.test(resumed.decision) ? "bad" : "good", word(resumed.decision));
		if (row?.parent) row.parent.tone = "busy";
		return row;
	}

	/** The calls that score an answer, and the parts of an `ask`, add numbers to their step's. @param {RunEvent} event @param {number} time */
	#newPass(event, time) {
		const { step, iterations } = event;
		const owner = iterations.map((_, i) => this.pass({ step, iterations: iterations.slice(0, i) })).find(Boolean);
		const signal = event.stepStarted?.signal;
		return new Row("step", signal ? `Scoring: ${signal}` : placeName(event), time, owner ?? this.root);
	}

	/** @param {RunEvent} event @param {number} time */
	#inStep(event, time) {
		const place = [event.step, event.iterations];
		const pass = this.#row(place, () => this.#newPass(event, time));
		const since = this.#latest.get(pass) ?? time;
		if (!event.textDelta) this.#latest.set(pass, time);
		const round = () => this.#row([...place, event.round], () => new Row("round", `Round ${event.round}`, since, pass));
		/** @param {number} index @param {string} tool */
		const call = (index, tool) => this.#row([...place, event.round, index], () => new Row("call", tool, time, event.round ? round() : pass));
		const { textDelta, modelReplied, modelFailed, toolCalled, toolReturned, stepEnded, decisionRequested, runResumed } = event;
		if (textDelta) round().writing = (textDelta.first ? "" : round().writing) + textDelta.text;
		if (modelFailed) round().settle(modelFailed.retrying ? undefined : time, modelFailed.retrying ? "warn" : "bad", modelFailed.message);
		if (modelReplied) {
			const complete = modelReplied.stop === "STOP_COMPLETE";
			round().settle(time, complete ? "good" : "bad", complete ? modelReplied.model : word(modelReplied.stop));
			modelReplied.parts
				.flatMap((part) => part.toolCall ?? [])
				.forEach((asked, index) => {
					call(index, asked.tool).asked = asked;
				});
		}
		if (textDelta || modelFailed || modelReplied || event.modelInstructed) return round();
		if (toolCalled) {
			const row = call(toolCalled.index, toolCalled.tool);
			if (!row.events.length) row.start = time;
			row.settle(undefined, "busy", toolCalled.connection);
			return row;
		}
		if (toolReturned) {
			const row = call(toolReturned.index, toolReturned.tool);
			const failure = toolReturned.outcome === "OUTCOME_FAILED" ? "bad" : "warn";
			if (toolReturned.outcome === "OUTCOME_SUCCEEDED") row.settle(time, "good", row.last("toolCalled")?.connection);
			else if (toolReturned.pending.length) row.settle(undefined, "warn", "waits for a decision");
			else row.settle(time, failure, toolReturned.error || word(toolReturned.outcome));
			return row;
		}
		if (decisionRequested) {
			const { pending } = decisionRequested;
			const row = this.#row([pending.id], () => new Row("decision", `Wait: ${word(pending.kind)}`, time, pass));
			row.settle(undefined, "warn", pending.message);
			pass.tone = "warn";
			return row;
		}
		if (stepEnded) {
			for (const row of pass.flat()) if (row.end === undefined) row.settle(time, "plain", "did not finish");
			const unfinished = pass.last("promptResolved") && stepEnded.output?.final === false;
			if (stepEnded.error) pass.settle(time, "bad", stepEnded.error.reason);
			else pass.settle(time, unfinished ? "warn" : "good", unfinished ? "no final answer" : "");
		}
		return (runResumed && this.#decided(runResumed, time)) ?? pass;
	}
}
