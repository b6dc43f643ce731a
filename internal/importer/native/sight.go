package native

// Sight knows which steps may have run by the time of the one being written.
type Sight struct {
	seen  map[string]bool
	order []string
}

// Add records that a step has been written.
func (s *Sight) Add(id string) {
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	s.seen[id], s.order = true, append(s.order, id)
}

// Has reports whether a step may have run.
func (s *Sight) Has(id string) bool { return s.seen[id] }

// Either writes two ways of which only one is taken, so that neither sees the other's steps.
func (s *Sight) Either(first, second func() []JSON) (firstSteps, secondSteps []JSON) {
	start := len(s.order)
	firstSteps = first()
	show := func(ids []string, seen bool) {
		for _, id := range ids {
			s.seen[id] = seen
		}
	}
	ofFirst := s.order[start:]
	show(ofFirst, false)
	secondSteps = second()
	show(ofFirst, true)
	return firstSteps, secondSteps
}

// Marks lets several ways lead to one step, which a flow of nested steps cannot say directly.
// Each way leaves a mark, and the step, written once after them all, runs if there is one.
type Marks map[string][]Expr

// Leave returns the step that marks a way to a target.
func (m Marks) Leave(f *Flow, target string) JSON {
	name := f.StepName("go_to_" + target)
	m[target] = append(m[target], Steps.At(name))
	return Transform(name, "true")
}

// Guard returns a step that runs others if any way has led to a target.
func (m Marks) Guard(f *Flow, target string, steps []JSON) JSON {
	return If(f.StepName("at_"+target), Join("or", m[target]...), steps, nil)
}
