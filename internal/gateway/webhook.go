package gateway

import (
	"io"
	"net/http"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// webhook passes a delivery on with its bytes as they are, since those are what is signed.
type webhook struct{ agent agentv1.AgentServiceClient }

func (h webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := &agentv1.DeliverWebhookRequest{Name: r.PathValue("name"), Headers: map[string]string{}}
	var err error
	if request.Body, err = io.ReadAll(r.Body); err != nil {
		writeError(w, 0, problem.At("body", "%v", err))
		return
	}
	for name, values := range r.Header {
		request.Headers[strings.ToLower(name)] = strings.ToValidUTF8(values[0], "")
	}
	response, err := h.agent.DeliverWebhook(r.Context(), request)
	if err != nil {
		writeError(w, 0, err)
		return
	}
	writeJSON(w, http.StatusOK, []byte(new(exactjson.Object).AddText("run", response.GetRun()).String()))
}
