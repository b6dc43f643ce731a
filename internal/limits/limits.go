// Package limits holds the sizes past which agentstep refuses. docs/limits.md lists them for users.
package limits

const (
	// Value bounds one request, definition file, tool result, model reply or resolved template.
	Value = 16 << 20
	// StepOutputs bounds the outputs of all the steps of one run together.
	StepOutputs = 64 << 20
	// InternalMessage bounds a message between services, which may hold several values.
	InternalMessage = 256 << 20
	// Page keeps a page of results under the 4 MiB that gRPC clients accept by default.
	Page = 3 << 20
	// Commit is about the most appends in one transaction. Thousands of runs that one commit set free
	// would all open connections at once.
	Commit = 128
	// Schema bounds the text of one JSON Schema.
	Schema = 1 << 20
	// Subschemas bounds its parts, since compiling takes time with their square.
	Subschemas = 5000
	// Plan bounds a flow together with the tools and providers that it uses.
	Plan = 32 << 20
	// CallsPerRound bounds the tool calls in one reply.
	CallsPerRound = 1000
	// Depth bounds the nesting of JSON and YAML.
	Depth = 128
	// NumberLength bounds the text of a JSON number.
	NumberLength = 1000
	// ExponentDigits bounds its exponent, since exact arithmetic on 1e999999999 would not end.
	ExponentDigits = 3
	// File bounds a stored file, and the documents of one step together.
	File = 50 << 20
	// Documents bounds the documents of one step.
	Documents = 100
	// Chunk is the size of the pieces that a file travels in.
	Chunk = 1 << 20
	// ExpressionParts bounds the names, values and operators of one expression, and so its depth.
	ExpressionParts = 2000
	// TemplateParts bounds those of one template.
	TemplateParts = 2_000_000
	// Operations bounds the work of rendering one template, which nested loops multiply.
	Operations = 20_000_000
	// Steps bounds the steps of a flow, with those inside others.
	Steps = 1000
	// StepDepth bounds how deep they nest.
	StepDepth = 16
	// Items bounds one loop.
	Items = 100_000
	// Passes bounds the steps that one run takes, with each pass of a loop.
	Passes = 500_000
	// Width bounds what one run may have under way at once, which nesting multiplies.
	Width = 1000
	// Questions bounds those of one ask step.
	Questions = 200
	// ChildDepth bounds how deep flows and agents call each other as tools.
	ChildDepth = 5
	// ChildPlans bounds the flows and agents that one flow leads to.
	ChildPlans = 200
	// ChildRuns bounds the children that the models of one run start.
	ChildRuns = 100
	// ToolsPerStep is the most tools that providers accept in one request.
	ToolsPerStep = 128
)
