package e2e_test

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/sqldb/sqldbtest"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```(yaml|console)\n(.*?)^```")
	namedFile   = regexp.MustCompile(`^# (\S+)\n`)
	templateRow = regexp.MustCompile("(?m)^\\| `([^`]*\\{\\{[^`]*)` \\| `([^`]*)` \\|")
	lineEnds    = regexp.MustCompile(`(?m) +$`)
)

// A page's YAML blocks are files, named by their first line. Its console blocks are commands
// and what they print, where … stands for any text.
func TestTheDocsExamplesRun(t *testing.T) {
	t.Parallel()
	docs, _ := filepath.Glob("../../docs/*.md")
	examples, _ := filepath.Glob("../../examples/*/README.md")
	require.Contains(t, docs, "../../docs/templates.md")
	for _, path := range append(docs, examples...) {
		page, err := os.ReadFile(path)
		if require.NoError(t, err); !bytes.Contains(page, []byte("```console")) {
			continue
		}
		name := strings.TrimPrefix(path, "../../")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, commands := &project{t: t, dir: t.TempDir()}, 0
			if strings.HasPrefix(name, "examples/") {
				require.NoError(t, os.CopyFS(p.dir, os.DirFS(filepath.Dir(path))))
			}
			if bytes.Contains(page, []byte("POSTGRES_URL")) {
				p.env = []string{"POSTGRES_URL=" + sqldbtest.Server(t)}
			}
			if bytes.Contains(page, []byte("mcp-server-filesystem")) {
				_, programs := npm(t, ".bin")
				p.env = []string{"PATH=" + programs + ":" + os.Getenv("PATH")}
			}
			for _, block := range codeBlock.FindAllStringSubmatch(string(page), -1) {
				if block[1] == "yaml" {
					require.Regexp(t, namedFile, block[2])
					p.write(namedFile.FindStringSubmatch(block[2])[1], block[2])
					continue
				}
				for _, example := range strings.Split("\n"+block[2], "\n$ ")[1:] {
					line, want, _ := strings.Cut(example, "\n")
					pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimRight(want, "\n")), "…", ".*")
					assert.Regexp(t, "(?s)^"+pattern+"\n?$", lineEnds.ReplaceAllString(p.shell(line), ""), line)
					commands++
				}
			}
			assert.Positive(t, commands)
			rows := templateRow.FindAllStringSubmatch(string(page), -1)
			assert.Equal(t, name == "docs/templates.md", len(rows) > 10)
			for _, row := range rows {
				assert.Equal(t, row[2]+"\n", p.expect(0, "resolve", row[1], "--input", "@input.yaml", "--steps", "@steps.yaml").stdout)
			}
		})
	}
}

func (p *project) shell(line string) string {
	var stderr bytes.Buffer
	c := exec.CommandContext(p.t.Context(), "sh", "-c", `PATH="$0:$PATH"; `+line, filepath.Dir(binary))
	c.Dir, c.Stderr, c.Env = p.dir, &stderr, slices.Concat(command(p.t.Context(), p.dir).Env, p.env)
	out, err := c.Output()
	require.NoError(p.t, err, "%s\n%s", line, &stderr)
	return string(out)
}

var (
	anyBlock  = regexp.MustCompile("(?ms)^```.*?^```")
	localLink = regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func TestTheDocsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	prose := func(path string) string {
		page, err := os.ReadFile(path)
		assert.NoError(t, err)
		return anyBlock.ReplaceAllString(string(page), "")
	}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md", "examples/*/*.md"} {
		pages, _ := filepath.Glob("../../" + pattern)
		require.NotEmpty(t, pages)
		for _, page := range pages {
			for _, link := range localLink.FindAllStringSubmatch(prose(page), -1) {
				target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
				if _, err := os.Stat(target); !assert.NoError(t, err, page) || link[2] == "" {
					continue
				}
				var anchors []string
				for _, title := range heading.FindAllStringSubmatch(prose(target), -1) {
					anchors = append(anchors, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
				}
				assert.Contains(t, anchors, link[2], "%s links to %s", page, target)
			}
		}
	}
}
