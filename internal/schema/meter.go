package schema

import (
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/message"
)

// The most choices (anyOf, oneOf, allOf, if) that one validation may weigh.
const (
	baseChoices    = 20_000
	choicesPerByte = 2
)

// meter stops a validation that is running away. The library tries every branch of a
// choice to its full depth, which for a recursive schema takes exponential time.
type meter struct {
	mu   sync.Mutex
	left int
}

// tooMuchWork is both the panic that stops the library, which has no other way out, and
// the kind of error that results.
type tooMuchWork struct{}

func (tooMuchWork) KeywordPath() []string { return nil }

func (tooMuchWork) LocalizedString(*message.Printer) string {
	return "the value nests the schema's alternatives too deeply to be checked"
}

// Validate is called by the library after each choice.
func (m *meter) Validate(*jsonschema.ValidatorContext, any) {
	if m.left--; m.left < 0 {
		panic(tooMuchWork{})
	}
}

func (m *meter) run(valueBytes int, validate func() error) (err error) {
	if m == nil {
		return validate()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	defer func() {
		if cause := recover(); cause == (tooMuchWork{}) {
			err = &jsonschema.ValidationError{ErrorKind: tooMuchWork{}}
		} else if cause != nil {
			panic(cause)
		}
	}()
	m.left = baseChoices + choicesPerByte*valueBytes
	return validate()
}
