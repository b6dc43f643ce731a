package progress

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
)

// DescribeReplay gives the verdict, then each difference with - for the recording and + for the replay.
func DescribeReplay(replay *agentv1.Replay) string {
	lines := []string{"matches the recording, which " + endingOf(replay)}
	for i, d := range replay.GetDifferences() {
		if i == 0 {
			lines[0] = "diverges at " + whereIs(d)
		}
		lines = append(lines, "  "+whereIs(d)+": "+cmp.Or(d.GetMessage(), d.GetField()))
		from := firstDifference(d.GetRecorded(), d.GetReplayed())
		for _, side := range [][2]string{{"-", d.GetRecorded()}, {"+", d.GetReplayed()}} {
			if side[1] != "" {
				lines = append(lines, "    "+side[0]+" "+around(side[1], from))
			}
		}
	}
	if replay.GetOmitted() > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", replay.GetOmitted()))
	}
	if replay.GetUsage().GetTotalTokens() > 0 {
		lines = append(lines, "the live model used "+Tokens(replay.GetUsage())+"  "+Cost(replay.GetCost()))
	}
	return strings.Join(lines, "\n")
}

func endingOf(replay *agentv1.Replay) string {
	switch run := replay.GetRun(); {
	case run.GetError() != nil:
		return "failed with " + run.GetError().GetReason()
	case run.GetPending() != nil:
		return "is waiting"
	default:
		return apijson.ShortName(run.GetState())
	}
}

func whereIs(d *agentv1.Difference) string {
	where := "the run's end"
	if d.GetStep() != "" {
		where = fmt.Sprintf("step %q%s", d.GetStep(), pass(d.GetIterations()))
	}
	if len(d.GetWithin()) > 0 {
		where += " in " + strings.Join(d.GetWithin(), " → ")
	}
	return where
}

func firstDifference(a, b string) (i int) {
	for i < min(len(a), len(b)) && a[i] == b[i] {
		i++
	}
	return i
}

// around shortens a long value to the part near an offset.
func around(value string, offset int) string {
	const lead, width = 60, 200
	if offset <= lead {
		return problem.Shorten(value, width)
	}
	start := offset - lead
	for !utf8.RuneStart(value[start]) {
		start--
	}
	return "…" + problem.Shorten(value[start:], width)
}
