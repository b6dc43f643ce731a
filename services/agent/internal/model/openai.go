package model

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/agentstep/agentstep/internal/exactjson"
)

// connectOpenAI serves both OpenAI formats. It does without openai.NewClient, which
// reads keys and headers from the environment.
func connectOpenAI(e endpoint, defaultURL, path string) poster {
	client := openai.Client{Options: []option.RequestOption{
		option.WithEnvironmentProduction(), option.WithHTTPClient(e.http), option.WithMaxRetries(0), option.WithAPIKey(e.GetApiKey()),
	}}
	if baseURL := cmp.Or(e.GetBaseUrl(), defaultURL); baseURL != "" {
		client.Options = append(client.Options, option.WithBaseURL(baseURL))
	}
	for name, value := range e.GetHeaders() {
		client.Options = append(client.Options, option.WithHeader(name, value))
	}
	return func(ctx context.Context, request body) (response *http.Response, err error) {
		err = client.Post(ctx, cmp.Or(request.path, path), nil, &response, option.WithMiddleware(request.attach))
		return anyStatus(response, err)
	}
}

// describeFormat adds the members that both OpenAI formats describe a schema with.
func describeFormat(to *exactjson.Object, format *Format) string {
	return to.AddText("name", "answer").Add("strict", strconv.FormatBool(format.Strict)).Add("schema", format.Schema).String()
}
