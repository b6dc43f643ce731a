package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/batch"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/problem"
)

// Case is one input and its right answer.
type Case struct {
	Name, Input, Expected string
	// Step is the agent step whose answer is expected, or "" for the flow's output.
	Step string
}

// ReadDataset reads JSON Lines of input and expected, and stores the files that they name.
func ReadDataset(ctx context.Context, services grpc.ClientConnInterface, path, step string) ([]Case, error) {
	const expected = `a file with {"input": …, "expected": …} on each line`
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; expected %s", path, expected)
	}
	lines, err := batch.Lines(path, expected)
	if err == nil && lines == nil {
		err = fmt.Errorf("%s is empty", path)
	}
	cases := make([]Case, len(lines))
	for i := 0; i < len(lines) && err == nil; i++ {
		if cases[i], err = readCase(ctx, toolsv1.NewFilesServiceClient(services), lines[i], filepath.Dir(path)); err != nil {
			err = fmt.Errorf("%s: %s: %w", path, lines[i].Name, err)
		}
		cases[i].Step = step
	}
	return cases, err
}

func readCase(ctx context.Context, store toolsv1.FilesServiceClient, item batch.Item, dir string) (Case, error) {
	line, err := item.Input()
	c, paths := Case{Name: item.Name, Input: exactjson.Member(line, "input"), Expected: exactjson.Member(line, "expected")}, exactjson.Member(line, "files")
	switch keys := (&exactjson.Node{JSON: line}).Keys(); {
	case err != nil:
		return c, err
	case c.Input == "" && paths == "":
		return c, fmt.Errorf(`it has no "input"; its keys are %q`, keys)
	case slices.Contains([]string{"", "null", "{}"}, c.Expected):
		return c, fmt.Errorf(`it has nothing under "expected"; its keys are %q`, keys)
	case paths == "":
		return c, nil
	case !exactjson.IsObject(paths) || !exactjson.IsObject(cmp.Or(c.Input, "{}")):
		return c, errors.New(`"files" and "input" must be objects, as in "files": {"pdf": "scans/1.pdf"}`)
	}
	var ids exactjson.Object
	for key, value := range exactjson.Members(paths) {
		path := exactjson.Text(value)
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		file, err := files.Identify(path)
		if err == nil {
			_, err = file.Store(ctx, store)
		}
		if err != nil {
			return c, err
		}
		ids.AddText(key, file.ID)
	}
	c.Input = exactjson.Overlay(ids.String(), c.Input)
	return c, nil
}

// Labelled returns a flow's labelled answers outside loops, oldest first, and of those to one input the latest.
func Labelled(ctx context.Context, services grpc.ClientConnInterface, flow, step string) (cases []Case, err error) {
	seen := map[[2]string]bool{}
	for request, more := (&agentv1.ListLabelledAnswersRequest{Flow: flow}), true; more; more = request.GetPageToken() != "" {
		page, err := agentv1.NewLabelsServiceClient(services).ListLabelledAnswers(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, answer := range page.GetAnswers() {
			if key := [2]string{answer.GetStep(), answer.GetInput()}; !seen[key] && len(answer.GetIterations()) == 0 && (step == "" || step == answer.GetStep()) {
				seen[key], cases = true, append(cases, Case{"run " + answer.GetRun(), answer.GetInput(), answer.GetExpected(), answer.GetStep()})
			}
		}
		request.PageToken = page.GetNextPageToken()
	}
	if slices.Reverse(cases); cases == nil {
		err = fmt.Errorf("the flow %q has no labelled answers; add some with 'agentstep label'", flow)
	}
	return cases, err
}

// Ignore takes fields, named without their positions in lists, out of what the cases expect.
func Ignore(cases []Case, fields []string) error {
	found := map[string]bool{}
	var drop func(path problem.Path, node *exactjson.Node)
	drop = func(path problem.Path, node *exactjson.Node) {
		for key, child := range node.Children() {
			if exactjson.IsArray(node.JSON) {
				drop(path, child)
			} else if found[string(path.Key(key))] = true; slices.Contains(fields, string(path.Key(key))) {
				child.Set("")
			} else {
				drop(path.Key(key), child)
			}
		}
	}
	for i := 0; i < len(cases) && fields != nil; i++ {
		expected := &exactjson.Node{JSON: cases[i].Expected}
		if drop("", expected); expected.String() == "{}" {
			return fmt.Errorf("--ignore leaves nothing to compare in %s", cases[i].Name)
		}
		cases[i].Expected = expected.String()
	}
	for _, field := range fields {
		if !found[field] {
			return fmt.Errorf("--ignore: no item expects a field %q%s", field, problem.Hint(field, slices.Collect(maps.Keys(found))))
		}
	}
	return nil
}
