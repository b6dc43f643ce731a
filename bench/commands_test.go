package bench_test

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// hosting returns the arguments with which a command hosts its own services for a job.
func hosting(b *testing.B, j job) []string {
	folder, config := b.TempDir(), gjson.Parse(j.serveMocks(b))
	return []string{
		write(b, folder, "flow.json", config.Get("flows.1").Raw), "--data", filepath.Join(folder, "data"),
		"--config", write(b, folder, "config.json", config.Get("{providers,connections,tools}").Raw),
	}
}

// BenchmarkCommand times the commands that need no server.
func BenchmarkCommand(b *testing.B) {
	timed := func(b *testing.B, want, command string, args ...string) {
		report(b, "CLI-ms", want, func() (string, error) { return cli(b.Context(), append([]string{command}, args...)...) })
	}
	read := func() job {
		return answering(`"prompt":"Read {{input}}","outputSchema":[{"name":"note"}]`, "", `{"note":"`+done+`"}`)
	}
	sized(b, "run rounds", 1, func(b *testing.B, rounds int) { timed(b, done, "run", hosting(b, calling("@.write", rounds, 20))...) })
	sized(b, "batch items", 100, func(b *testing.B, items int) {
		args := append([]string{"batch"}, append(hosting(b, read()), write(b, b.TempDir(), "items.jsonl", joined(items, "\n", line)), "--out")...)
		report(b, "CLI-ms", "", func() (string, error) {
			return cli(b.Context(), append(args, filepath.Join(b.TempDir(), rand.Text()+".csv"))...)
		})
	})
	sized(b, "eval items", 100, func(b *testing.B, items int) {
		cases := joined(items, "\n", func(i int) string { return `{"input":` + line(i) + `,"expected":{"note":"` + done + `"}}` })
		args := append([]string{"eval"}, append(hosting(b, read()), write(b, b.TempDir(), "cases.jsonl", cases), "--out")...)
		report(b, "CLI-ms", fmt.Sprint(items, " right"), func() (string, error) { return cli(b.Context(), append(args, b.TempDir())...) })
	})
	sized(b, "check steps", 50, func(b *testing.B, steps int) {
		args := hosting(b, job{steps: joined(steps, ",", func(i int) string {
			return fmt.Sprintf(`{"name":"S%d","agent":{"model":"@","prompt":"Go on from {{%s}}","outputSchema":[{"name":"note"}]}}`, i+1, strings.Replace(fmt.Sprintf("S%d.structured.note", i), "S0.structured", "input", 1))
		})})
		timed(b, "", "check", args[0], args[3], args[4])
	})
	sized(b, "import steps", 50, func(b *testing.B, steps int) {
		source := "actions:\n" + joined(steps, "", func(i int) string {
			return fmt.Sprintf("  a%d:\n    next: action.a%d\n    type: agent\n    config: {providerID: 2, userPrompt: 'Greet {{ param \"name\" }}.'}\n", i, i+1)
		})
		last := fmt.Sprintf("  a%d:\n    type: agent\n    config: {providerID: 2, userPrompt: %s}\n", steps, done)
		timed(b, done, "import", "--from", "servflow", write(b, b.TempDir(), "source.yaml", source+last))
	})
	sized(b, "replay rounds", 3, func(b *testing.B, rounds int) {
		j := calling("@.write", rounds, 20).on(b, serve(b))
		run, err := j.throughREST(b.Context())
		require.NoError(b, err)
		timed(b, "matches", "replay", gjson.Get(run, "id").Str, "--server", j.address)
	})
}
