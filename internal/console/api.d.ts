// The parts of the REST API that the console reads. proto/ is the reference.

// biome-ignore lint/suspicious/noExplicitAny: users' JSON has no shape that is known here
type Json = any;
type Names = Record<string, string>;
type Usage = { promptTokens: number; cachedTokens: number; completionTokens: number; totalTokens: number };
type Cost = { usd: number; complete: boolean };
type Spending = { usage?: Usage; cost?: Cost };
type Failure = { reason: string; message: string; step: string; code: string; iterations: number[] };
type Span = { name: string; start: number; end: number };
type Attachment = { name: string; mimeType: string; file: string; url: string };
type Evidence = Span & { source: string; text: string; round?: number; index?: number; file?: string };
type FieldConfidence = { score?: number; required: boolean; signals: Record<string, number>; reasons: string[]; evidence: Evidence[] };
type Confidence = { score?: number; level: string; calibrated: boolean; fields: Record<string, FieldConfidence>; reasons: string[]; review?: string };

type Pending = {
	id: string;
	kind: string;
	step: string;
	iterations: number[];
	message: string;
	approvers?: string[];
	expireTime?: string;
	run?: string;
	tool?: string;
	connection?: string;
	idempotencyKey?: string;
	arguments?: Json;
	value?: Json;
	choices?: string[];
	confidence?: Confidence;
};

type Run = Spending & {
	id: string;
	state: string;
	flow: string;
	flowVersion: number;
	createTime: string;
	endTime?: string;
	output?: Json;
	steps?: Json;
	error?: Failure;
	pending: Pending[];
	labels: Names;
	roles: string[];
	requestId: string;
	parent: string;
	handler: string;
	handles: string;
	wrote: boolean;
	confidence?: number;
};

type RunStarted = { input?: Json; steps?: Json; connections: Names; labels: Names; message: string; workspace: string };
type PromptResolved = {
	systemPrompt: string;
	prompt: string;
	promptData: Span[];
	systemPromptData: Span[];
	unresolved: string[];
	provider: string;
	model: string;
	tools: string[];
	attachments: Attachment[];
	warnings: string[];
};
type ToolCall = { tool: string; arguments?: Json; malformedArguments: string };
type ModelReplied = Spending & {
	parts: { text?: string; commentary?: string; toolCall?: ToolCall }[];
	stop: string;
	refusal: string;
	latencyMs: number;
	provider: string;
	model: string;
	warnings: string[];
};
type ModelFailed = Spending & { message: string; retrying: boolean; provider: string };
type ToolCalled = { index: number; tool: string; connection: string; idempotencyKey: string; arguments?: Json; effect: string };
type ToolReturned = Spending & {
	index: number;
	tool: string;
	outcome: string;
	result?: Json;
	error: string;
	repeated: boolean;
	retrying: boolean;
	attachments: Attachment[];
	childRun: string;
	pending: Pending[];
	httpStatus: number;
};
type StepEnded = { output?: Json; error?: Failure; log: string; audit: boolean; confidence?: number };
type RunResumed = { pendingId: string; decision: string; value?: Json; by: string; comment: string };
type RunLabelled = { expected?: Json; corrected: boolean; by: string; comment: string };

type RunEvent = {
	sequence: number;
	time: string;
	step: string;
	round: number;
	iterations: number[];
	runStarted?: RunStarted;
	stepStarted?: { connections: Names; pinned?: Json; subject?: Json; signal: string; warnings: string[] };
	promptResolved?: PromptResolved;
	modelInstructed?: { text: string };
	modelFailed?: ModelFailed;
	modelReplied?: ModelReplied;
	toolCalled?: ToolCalled;
	toolReturned?: ToolReturned;
	stepEnded?: StepEnded;
	decisionRequested?: { pending: Pending };
	runWaiting?: { pending: Pending[] };
	runResumed?: RunResumed;
	runEnded?: { state: string; error?: Failure };
	runLabelled?: RunLabelled;
	textDelta?: { text: string; first: boolean };
};

type StepInput = { name: string; value?: Json; file?: string; tool?: Json; outputFilter?: string };
type AgentStep = {
	model?: string;
	role?: string;
	prompt?: string;
	systemPrompt?: string;
	inputs: StepInput[];
	tools: string[];
	connections: Names;
	maxIterations?: number;
	requiredConfidence?: string;
	confidence?: { review?: Json };
	outputSchema?: Json;
};
type Step = { name: string; agent?: AgentStep } & Record<string, Json>;
type Flow = {
	name: string;
	description: string;
	version: number;
	createTime?: string;
	inputSchema?: Json;
	steps: Step[];
	tools: Record<string, Tool & { action?: string }>;
};
type Finding = { severity: string; field: string; message: string; line: number };
type Role = { name: string; description: string; instructions: string; version: number; createTime: string };
type Provider = { name: string; type: string; model: string; version: number; providers: string[]; price?: { input: number; output: number } };
type Connection = { name: string; service: string; default: boolean; kind: string; credentials: string[] };
type Tool = { description: string; service: string; effect: string; parameters?: Json; approval?: Json };
type Difference = { within: string[]; step: string; iterations: number[]; field: string; recorded?: Json; replayed?: Json; message: string };
type Caller = { name: string; tenant: string; scopes: string[]; authenticated: boolean };

/** What a page is given: the rest of its address, and a signal that fires when it is left. */
type Visit = { name: string; query: URLSearchParams; signal: AbortSignal };
type Child = Node | string | number | false | null | undefined | Child[];
