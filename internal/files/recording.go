package files

import (
	"fmt"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
)

// LoadRecording reads an exported run.
func LoadRecording(path string) (*agentv1.Recording, *Document, error) {
	document, err := Read(path, JSON)
	if err != nil {
		return nil, nil, err
	}
	recording := &agentv1.Recording{}
	err = document.Decode(recording)
	// Another format has other keys, which are not the cause.
	if formatErr := runstate.CheckRecordingFormat(recording.GetFormat()); formatErr != nil && exactjson.IsObject(document.JSON) {
		return nil, nil, fmt.Errorf("%s: %w", path, formatErr)
	}
	return recording, document, err
}
