package moveworks

import (
	"slices"

	"github.com/agentstep/agentstep/internal/importer/native"
)

// scope is what `data` holds in one list of steps, over what it holds around that. Moveworks
// writes to a key many times, and each of our steps has a name of its own.
type scope struct {
	outer   *scope // nil at the top
	written map[string]output
	keys    []string
}

type output struct {
	step string
	// inside is the path from the step's output to the value.
	inside []string
	// uncertain says that the step may not have run.
	uncertain bool
}

func (o output) value(inLoop bool) native.Expr { return native.RefFrom(inLoop, o.step).At(o.inside...) }

// discarded is the key of an output that nothing reads.
const discarded = "_"

func (s *scope) write(key string, o output) {
	if key == "" || key == discarded {
		return
	}
	if s.written == nil {
		s.written = map[string]output{}
	}
	if _, again := s.written[key]; !again {
		s.keys = append(s.keys, key)
	}
	s.written[key] = o
}

func (s *scope) find(key string) (output, bool) {
	for ; s != nil; s = s.outer {
		if o, found := s.written[key]; found {
			return o, true
		}
	}
	return output{}, false
}

// read returns data.key, which is the input's until a step has written it.
func (s *scope) read(key string, inLoop bool) native.Expr {
	switch o, found := s.find(key); {
	case !found:
		return native.Input.At(key)
	case o.uncertain:
		return native.First(o.value(inLoop), native.Input.At(key))
	default:
		return o.value(inLoop)
	}
}

// outputs returns an object of all that was written here.
func (s *scope) outputs() native.JSON {
	var pairs []any
	for _, key := range s.keys {
		value := s.written[key].value(false)
		if s.written[key].uncertain {
			value = value.Or(native.Null)
		}
		pairs = append(pairs, key, value.Value())
	}
	return native.Object(pairs...)
}

// apart calls write in a scope of its own, which it returns with the steps.
func (p *plugin) apart(write func() []native.JSON) ([]native.JSON, *scope) {
	inner, before := &scope{outer: p.data}, p.before
	p.data, p.before = inner, nil
	steps := write()
	p.data, p.before = inner.outer, before
	return steps, inner
}

// merge takes over what some branches wrote, of which the later count first. It returns a step
// for each key that has more than one possible value.
func (p *plugin) merge(branches []*scope) (steps []native.JSON) {
	var keys []string
	writers := map[string][]output{}
	for _, branch := range branches {
		for _, key := range branch.keys {
			if writers[key] == nil {
				keys = append(keys, key)
			}
			writers[key] = append(writers[key], branch.written[key])
		}
	}
	for _, key := range keys {
		if _, earlier := p.data.find(key); !earlier && len(writers[key]) == 1 {
			only := writers[key][0]
			only.uncertain = true
			p.data.write(key, only)
			continue
		}
		var candidates []native.Expr // each in a list, so that a null counts as written
		for _, writer := range slices.Backward(writers[key]) {
			candidates = append(candidates, native.List(writer.value(false)))
		}
		candidates = append(candidates, native.List(p.data.read(key, false).Or(native.Null)))
		name := p.StepName(key)
		steps = append(steps, native.Transform(name, native.First(candidates...).At("0").Mapper()))
		p.data.write(key, output{step: name})
	}
	return steps
}
