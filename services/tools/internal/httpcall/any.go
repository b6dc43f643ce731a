package httpcall

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/redact"
	"github.com/agentstep/agentstep/services/tools/internal/action"
)

// AnyRequest is the tool http.request. It has no account, so its caller must be a guarded one.
func (c *Caller) AnyRequest() action.Tool {
	return action.BuiltIn(toolsv1.Effect_EFFECT_WRITE, "Make an HTTP request to a public address, and get the body of the response.", `
		"url": {"type": "string"},
		"method": {"type": "string", "pattern": "^[A-Za-z]+$", "description": "Default GET."},
		"query": {"type": "object", "description": "Parameters to add to the URL."},
		"headers": {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}},
		"body": {"description": "Text is sent as it is, and anything else as JSON."}`,
		[]string{"url"}, c.anyRequest)
}

func (c *Caller) anyRequest(ctx context.Context, call *action.Call) (string, error) {
	if err := outbound.CheckURL(call.Text("url")); err != nil {
		return "", fmt.Errorf("url: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, strings.ToUpper(call.Text("method")), call.Text("url"), strings.NewReader(call.Text("body")))
	if err != nil {
		return "", err
	}
	headers, credentials := map[string]string{}, map[string]string{}
	for name, value := range exactjson.Members(call.Arg("headers")) {
		if headers[name] = exactjson.Text(value); redact.IsCredentialName(name) {
			credentials[name] = headers[name]
		}
		if err := setHeader(request.Header, name, headers[name]); err != nil {
			return "", err
		}
	}
	if problems := outbound.CheckHeaders(headers); problems != nil {
		return "", problems
	}
	if body := call.Arg("body"); body != "" && !exactjson.IsString(body) && request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", "application/json")
	}
	query := newForm(request.URL.RawQuery)
	for name, value := range exactjson.Members(call.Arg("query")) {
		if err := query.add(name, value, Style{Brackets: true}); err != nil {
			return "", err
		}
	}
	request.URL.RawQuery = query.String()
	client := c.once
	if call.Effect == toolsv1.Effect_EFFECT_READ {
		client = &http.Client{Transport: c.pooled.Transport, CheckRedirect: outbound.Anonymously}
	}
	account, _ := NewAccount(nil, "", credentials)
	response, err := c.send(client, account, request, call)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return interpret(response, account)
}
