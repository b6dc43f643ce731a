package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/agent/internal/dialect"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

const (
	defaultMaxRounds        = 10
	defaultTimeoutMs        = 60_000
	defaultResultBytes      = 64 << 10
	defaultTotalResultBytes = 512 << 10
)

// Agent is an agent step with its defaults filled in.
type Agent struct {
	ID                   string
	Task                 *model.Task
	SystemPrompt, Prompt *Template // each a JSON string
	// Schema is nil for a free-text step. Format is nil unless the provider can enforce it.
	Schema *schema.Schema
	Format *model.Format

	MaxRounds                     int32
	ResultBytes, TotalResultBytes int
	ContinueAtLimit, KeepMissing  bool
	// Warnings go in the output of every run of the step.
	Warnings []string
}

func (c *compiler) agent(at problem.Path, step *agentv1.Step, stepPlan *agentv1.StepPlan, pinned *agentv1.Plan) *Agent {
	source, provider := step.GetAgent(), pinned.GetProviders()[stepPlan.GetProvider()]
	encoded, err := Encode(step)
	if err != nil {
		c.problems.Add(at, "%v", err)
	}
	hash := sha256.Sum256(encoded)
	a := &Agent{
		ID: "agent_" + hex.EncodeToString(hash[:8]),
		Task: &model.Task{
			Step: step.GetName(), ProviderName: stepPlan.GetProvider(), Provider: provider,
			Tools:       model.NewToolset(provider.GetType(), stepPlan.GetTools(), pinned.GetTools()),
			Temperature: source.Temperature,
			MaxTokens:   source.GetMaxTokens(),
			Timeout:     time.Duration(cmp.Or(source.GetTimeoutMs(), defaultTimeoutMs)) * time.Millisecond,
		},
		MaxRounds:        cmp.Or(source.GetMaxIterations(), defaultMaxRounds),
		ResultBytes:      int(cmp.Or(source.GetMaxResultBytes(), defaultResultBytes)),
		TotalResultBytes: int(cmp.Or(source.GetMaxTotalResultBytes(), defaultTotalResultBytes)),
		ContinueAtLimit:  source.GetOnLimit() == agentv1.AgentStep_ON_LIMIT_CONTINUE,
		KeepMissing:      source.GetOnMissing() == agentv1.AgentStep_ON_MISSING_KEEP,
	}
	a.SystemPrompt = c.template(at.Key("systemPrompt"), exactjson.Quote(source.GetSystemPrompt()), c.anyStep || a.KeepMissing)
	a.Prompt = c.template(at.Key("prompt"), exactjson.Quote(source.GetPrompt()), c.anyStep || a.KeepMissing)

	// Anthropic's scale ends at 1.
	tooHot := provider.GetType() == agentv1.Provider_TYPE_ANTHROPIC && source.GetTemperature() > 1
	if source.Temperature != nil && (tooHot || !provider.GetCapabilities().GetTemperature()) {
		a.Task.Temperature = nil
		a.Warnings = append(a.Warnings, fmt.Sprintf("temperature %v was left out, since %s rejects it", source.GetTemperature(), provider.GetModel()))
	}
	if provider.GetType() == agentv1.Provider_TYPE_SCRIPTED {
		a.Warnings = append(a.Warnings, "the replies came from a script, not from a model")
	}
	if source.GetOutputSchema() != "" {
		output, problems := compileOutput(source.GetOutputSchema())
		c.problems.AddAll(at.Key("outputSchema"), problems)
		a.Schema, a.Format = output.schema, output.formatFor(provider)
	}
	return a
}

func (a *Agent) outputKeys() []string {
	keys := apijson.Keys(new(agentv1.AgentOutput).ProtoReflect().Descriptor().Fields())
	return slices.DeleteFunc(keys, func(key string) bool { return key == "structured" && a.Schema == nil })
}

// output is an output schema in every form that a provider may need.
type output struct {
	schema            *schema.Schema
	openAI, anthropic *model.Format // nil where the dialect cannot express it
}

// Callers of RunAgent send the same few schemas with every request.
var outputs, _ = lru.New[string, output](256)

const largestCachedSchema = 64 << 10

func compileOutput(text string) (output, problem.List) {
	if cached, ok := outputs.Get(text); ok {
		return cached, nil
	}
	compiled, problems := schema.CompileObject(text)
	if problems != nil {
		return output{}, problems
	}
	strict := func(d dialect.Dialect) *model.Format {
		if derived, ok := d.Derive(compiled.JSON); ok {
			return &model.Format{Schema: derived, Strict: true}
		}
		return nil
	}
	o := output{compiled, strict(dialect.OpenAI), strict(dialect.Anthropic)}
	if len(text) <= largestCachedSchema {
		outputs.Add(text, o)
	}
	return o, nil
}

func (o output) formatFor(provider *agentv1.Provider) *model.Format {
	accepts := provider.GetCapabilities()
	switch {
	case o.schema == nil || accepts.GetStructuredOutput() == agentv1.Capabilities_STRUCTURED_OUTPUT_NEVER:
		return nil
	case accepts.GetSchemaDialect() == agentv1.Capabilities_SCHEMA_DIALECT_ANTHROPIC:
		return o.anthropic // Anthropic has no loose mode
	case accepts.GetSchemaDialect() == agentv1.Capabilities_SCHEMA_DIALECT_OPENAI && o.openAI != nil:
		return o.openAI
	default:
		return &model.Format{Schema: o.schema.JSON}
	}
}
