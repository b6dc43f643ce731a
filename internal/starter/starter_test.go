package starter_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/starter"
)

func TestWriteKeepsTheUsersFiles(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*.log"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "sample.json"), []byte("mine"), 0o600))
	require.ErrorIs(t, starter.Write(dir), fs.ErrExist)
	assert.NoFileExists(t, filepath.Join(dir, "agentstep.yaml"))

	require.NoError(t, os.Remove(filepath.Join(dir, "sample.json")))
	require.NoError(t, starter.Write(dir))
	ignored, _ := os.ReadFile(filepath.Join(dir, ".gitignore"))
	assert.Equal(t, "*.log\n.agentstep/\n", string(ignored))
	assert.NoError(t, starter.WriteSchemas(dir))
}

func TestTheSchemasAcceptTheExamplesAndRefuseMistakes(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, starter.Write(dir))
	validate := func(document *files.Document) error {
		name := "config.schema.json"
		if exactjson.Member(document.JSON, "steps") != "" {
			name = "flow.schema.json"
		}
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(document.JSON))
		require.NoError(t, err)
		return jsonschema.NewCompiler().MustCompile(filepath.Join(dir, ".schemas", name)).Validate(value)
	}

	configs, _ := filepath.Glob("../../examples/*/agentstep.yaml")
	require.NotEmpty(t, configs)
	for _, config := range append(configs, filepath.Join(dir, "agentstep.yaml")) {
		bundle, err := files.LoadConfigOffline(config, func(string) string { return "set" })
		require.NoError(t, err)
		for _, place := range bundle.Places {
			assert.NoError(t, validate(place.Document), place.Document.Name)
		}
	}

	for mistake, named := range map[string]string{
		`{name: f, steps: [{name: s, agent: {prompt: p, maxIteration: 3}}]}`:   "maxIteration",
		`{name: f, steps: [{name: s, agent: {prompt: p, maxIterations: 51}}]}`: "maximum",
		`{name: f, steps: [{name: s, agent: {prompt: p, onLimit: skip}}]}`:     "continue",
		`{name: f, steps: [{name: s, return: 1, agent: {prompt: p}}]}`:         "oneOf",
		`{providers: {p: {model: m}}}`:                                         "type",
	} {
		document, err := files.Parse("mistake", strings.NewReader(mistake), files.YAML)
		require.NoError(t, err)
		assert.ErrorContains(t, validate(document), named)
	}
}
