package catalog

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"strings"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/signing"
)

// notifyTools post JSON to a connection's own address. Chat services read the member text.
var notifyTools = map[string]*tool{
	toolname.Notify: posting(action.BuiltIn(toolsv1.Effect_EFFECT_WRITE, "Send a message.", `"message": {}, "recipient": {}, "data": {}`, []string{"message"}, nil),
		func(call *action.Call) string {
			body := new(exactjson.Object).AddText("text", call.Text("message"))
			for _, key := range []string{"recipient", "data"} {
				if value := call.Arg(key); value != "" {
					body.Add(key, value)
				}
			}
			return body.String()
		}),
	toolname.Callback: posting(action.BuiltIn(toolsv1.Effect_EFFECT_IDEMPOTENT, "", `"type": {}, "data": {}`, nil, nil), func(call *action.Call) string { return call.Arguments }),
}

func posting(described action.Tool, bodyOf func(*action.Call) string) *tool {
	described.Settings.Service = toolname.Notify
	t := ready(described)
	t.run = func(ctx context.Context, c *connection, call *action.Call) (string, error) {
		body := bodyOf(call)
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.settings.GetBaseUrl(), strings.NewReader(body))
		if secret := c.settings.GetSigningSecret(); err == nil && secret != "" {
			err = signing.Sign(secret, cmp.Or(call.IdempotencyKey, rand.Text()), body, request.Header)
		}
		if err != nil {
			return "", c.account.Hide(err)
		}
		request.Header.Set("Content-Type", "application/json")
		return c.shared.Caller.Exchange(c.account, request, call)
	}
	return t
}
