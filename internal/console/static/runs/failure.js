// Why a run or a step failed, in plain words.
import { h } from "../lib/dom.js";
import { placeName } from "../lib/format.js";
import { badge, note } from "../ui/widgets.js";

/** @type {Record<string, [what: string, advice?: string]>} */
const reasons = {
	SCHEMA_MISMATCH: ["The answer did not fit the output schema", "Read the last round's reply, then describe the fields or loosen the schema."],
	ROUND_LIMIT: ["The model ran out of rounds", "See whether it repeats a tool call. If it was getting somewhere, raise the iteration limit."],
	TRUNCATED: ["The reply was cut off"],
	REFUSED: ["The model refused"],
	CONFIDENCE_NOT_MET: ["The answer was not certain enough", "The step shows each field's score and evidence."],
	UNRESOLVED_REFERENCE: ["A reference had no value", "Compare it with the run's input."],
	PROVIDER_ERROR: ["The model's provider failed", "Check the provider's key, address and limits."],
	CONTEXT_OVERFLOW: ["The model was given too much to read", "Narrow inputs and tool results with outputFilter."],
	TIMEOUT: ["The model took too long", "Raise timeoutMs, or ask for less."],
	DEADLINE_EXCEEDED: ["The run took too long", "The request's timeoutMs covers the whole run, waits included."],
	TOOL_ERROR: ["A tool failed", "The call shows its arguments and account."],
	CONNECTION_NOT_FOUND: ["An account is missing", "The catalog lists the connections."],
	BUDGET_EXCEEDED: ["The budget ran out"],
	DOCUMENT_ERROR: ["A document could not be read"],
	INPUT_ERROR: ["An input could not be used"],
	EXPRESSION_ERROR: ["An expression could not be worked out"],
	SCRIPT_ERROR: ["A script failed"],
	REJECTED: ["A person said no"],
	EXPIRED: ["Nobody decided in time"],
	RAISED: ["The flow stopped itself"],
	LIMIT_EXCEEDED: ["A size limit was passed"],
	CRASH_LOOP: ["The server kept stopping during this run"],
	CANCELLED: ["The run was cancelled"],
	INTERNAL: ["The server failed", "Its log has the cause."],
};

/** @param {string} reason */
export const plainReason = (reason) => reasons[reason]?.[0] ?? reason;

/** @param {Failure} failure @param {Child} [more] */
export function failureNote(failure, more) {
	const title = h("b", plainReason(failure.reason), failure.step && ` in “${placeName(failure)}”`);
	const advice = reasons[failure.reason]?.[1];
	return note(
		"bad",
		h("div.row", title, badge([failure.reason, failure.code && ` ${failure.code}`], "bad"), more),
		h("p", failure.message),
		advice && h("p.muted", advice),
	);
}
