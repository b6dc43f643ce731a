package confidence

import (
	"slices"
	"sort"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/textmatch"
)

// Source is a text that the model was given.
type Source struct {
	where *agentv1.Evidence
	text  string
	spans []*commonv1.Span
	index *textmatch.Index
}

// NewSource returns a text that is all data. where says which text it is.
func NewSource(where *agentv1.Evidence, text string) *Source {
	return &Source{where: where, text: text}
}

// NewPrompt returns a text of which only some spans are data.
func NewPrompt(source, text string, spans []*commonv1.Span) *Source {
	if len(spans) == 0 {
		return NewSource(nil, "")
	}
	return &Source{where: &agentv1.Evidence{Source: source}, text: text, spans: spans}
}

func (s *Source) find(value textmatch.Value) []textmatch.Match {
	if s.index == nil {
		data := s.text
		if s.spans != nil { // blank lines in place of the author's words keep every offset
			blanked := []byte(strings.Repeat("\n", len(data)))
			for _, span := range s.spans {
				copy(blanked[span.GetStart():], data[span.GetStart():span.GetEnd()])
			}
			data = string(blanked)
		}
		s.index = textmatch.New(data)
	}
	return s.index.Find(value)
}

func (s *Source) evidence(signal string, m textmatch.Match) *agentv1.Evidence {
	e := proto.CloneOf(s.where)
	e.Signal, e.Start, e.End, e.Text = signal, calibration.Count(m.Start), calibration.Count(m.End), problem.Shorten(s.text[m.Start:m.End], 200)
	if i := sort.Search(len(s.spans), func(i int) bool { return s.spans[i].GetEnd() > e.GetStart() }); i < len(s.spans) {
		e.Name = s.spans[i].GetName()
	}
	return e
}

// Read gives the assessment the step's data, and says whether the model had more that is not text.
func (a *Assessment) Read(sources []*Source, unreadable bool) {
	a.sources, a.unreadable = slices.DeleteFunc(sources, func(s *Source) bool { return s.text == "" }), unreadable
}

// search returns the best match in the first source that has the value exactly, or else the nearest.
func (a *Assessment) search(signal string, value textmatch.Value, name []string) (worth float64, evidence *agentv1.Evidence) {
	for _, source := range a.sources {
		var best *textmatch.Match
		for _, match := range source.find(value) {
			if w := worthOf(source.text, match, name); w >= worth {
				worth, best = w, &match
			}
		}
		if best != nil {
			evidence = source.evidence(signal, *best)
		}
		if worth >= supports {
			break
		}
	}
	return worth, evidence
}

// worthOf adds a little for signs that the right one was picked among the values that are there:
// the field's name just before it, and a text that fills its lines.
func worthOf(text string, m textmatch.Match, name []string) float64 {
	if m.Distance > 0 {
		return supports - m.Distance
	}
	const reach = 40
	worth, before, after := supports, text[max(0, m.Start-reach):m.Start], text[m.End:min(len(text), m.End+reach)]
	label := strings.ToLower(before[strings.LastIndexAny(before, "0123456789")+1:])
	for word := range strings.FieldsFuncSeq(label, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if len(word) > 2 && slices.Contains(name, word) {
			worth += 0.05
			break
		}
	}
	const edges, trim = "\n\r\t\"|:", " .,()"
	before, after = strings.TrimRight(before, trim), strings.TrimLeft(after, trim)
	if (before == "" || strings.ContainsAny(before[len(before)-1:], edges)) && (after == "" || strings.ContainsAny(after[:1], edges)) && strings.ContainsFunc(text[m.Start:m.End], unicode.IsLetter) {
		worth += 0.04
	}
	return worth
}

// Ground looks for each value in the data.
func (a *Assessment) Ground() {
	for _, f := range a.fields {
		if f.kind == decided {
			continue
		}
		value, free := textmatch.Parse(f.value), f.keys == nil || f.kind == worded
		value.Exact = free || f.kind == written
		switch worth, evidence := a.search(calibration.Grounding, value, f.name); {
		case evidence != nil && worth >= supports:
			f.note(calibration.Grounding, worth, "")
			f.Evidence = append(f.Evidence, evidence)
		case free:
			a.groundFigures(f)
		case f.kind == written:
		case evidence != nil:
			f.note(calibration.Grounding, worth, "the data has %q, which is not quite the same", evidence.GetText())
			f.Evidence = append(f.Evidence, evidence)
		default:
			a.notFound(f, f.value)
		}
	}
}

func (a *Assessment) notFound(f *field, value string) {
	if f.unverified = a.unreadable; !f.unverified {
		f.note(calibration.Grounding, contradicts, "%s is not in the step's data", problem.Shorten(value, 100))
	}
}

// groundFigures judges free text by its figures. Small whole numbers are usually the model's own counting.
func (a *Assessment) groundFigures(f *field) {
	const shortest, mostEvidence = 3, 20
	for _, figure := range textmatch.Figures(exactjson.Text(f.value)) {
		if len(figure) < shortest {
			continue
		}
		_, evidence := a.search(calibration.Grounding, textmatch.Parse(exactjson.Quote(figure)), nil)
		if evidence == nil {
			a.notFound(f, figure)
			return
		} else if len(f.GetEvidence()) < mostEvidence {
			f.Evidence = append(f.Evidence, evidence)
		}
	}
	if f.GetEvidence() != nil {
		f.note(calibration.Grounding, supports, "")
	}
}
