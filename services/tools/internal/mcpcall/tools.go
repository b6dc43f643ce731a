package mcpcall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc/status"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/tools/internal/action"
)

const mostPages = 200

// Tools lists the server's tools, by their own names.
func (s *Server) Tools(ctx context.Context) (map[string]action.Tool, error) {
	tools, seen, size := map[string]action.Tool{}, map[string]bool{}, 0
	// A cursor that repeats has no more to give. The SDK cannot send an empty one.
	for cursor := ""; !seen[cursor]; {
		seen[cursor] = true
		page, err := s.page(ctx, cursor)
		if err != nil {
			return nil, err
		}
		if size += len(page); len(seen) > mostPages || size > limits.Value {
			return nil, fmt.Errorf("the MCP server lists more than the limit of %d pages or %d MiB of tools", mostPages, limits.Value>>20)
		}
		for _, tool := range exactjson.Items(exactjson.Member(page, "tools")) {
			name, wanted := gjson.Get(tool, "name").Str, s.Settings.GetToolsList()
			if name != "" && (len(wanted) == 0 || slices.Contains(wanted, name)) {
				tools[name] = s.tool(name, tool)
			}
		}
		cursor = gjson.Get(page, "nextCursor").Str
	}
	return tools, nil
}

func (s *Server) page(ctx context.Context, cursor string) (string, error) {
	var decoded *mcp.ListToolsResult
	raw, err := s.request(ctx, &action.Call{}, func(ctx context.Context, session *mcp.ClientSession) (err error) {
		decoded, err = session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		return err
	})
	if err != nil {
		return "", err
	}
	if raw == "" {
		cached, _ := json.Marshal(decoded) // it was JSON
		raw = string(cached)
	}
	page, err := exactjson.Clean(raw)
	if err == nil && !exactjson.IsObject(page) {
		return "", errors.New("the MCP server's list of tools cannot be read")
	}
	return s.Account.Redactor().JSON(page), err
}

func (s *Server) tool(name, listed string) action.Tool {
	settings := &toolsv1.Tool{Description: gjson.Get(listed, "description").Str, Parameters: exactjson.Member(listed, "inputSchema"), Effect: toolsv1.Effect_EFFECT_WRITE}
	if !exactjson.IsObject(settings.GetParameters()) {
		settings.Parameters = `{"type":"object"}`
	}
	switch hints := gjson.Get(listed, "annotations"); {
	case !s.Settings.GetTrustHints():
	case hints.Get("readOnlyHint").Bool():
		settings.Effect = toolsv1.Effect_EFFECT_READ
	case hints.Get("idempotentHint").Bool():
		settings.Effect = toolsv1.Effect_EFFECT_IDEMPOTENT
	}
	return action.Tool{Settings: settings, Run: func(ctx context.Context, call *action.Call) (string, error) {
		raw, err := s.request(ctx, call, func(ctx context.Context, session *mcp.ClientSession) error {
			_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(call.Arguments)})
			return err
		})
		if err != nil {
			return "", err
		}
		return s.result(ctx, call, raw)
	}}
}

// result prefers the structured content, which the text repeats by convention.
func (s *Server) result(ctx context.Context, call *action.Call, raw string) (string, error) {
	whole, err := exactjson.Clean(raw)
	if err == nil && !isToolResult(whole) {
		err = fmt.Errorf("it is %s", problem.Shorten(s.Account.Redactor().JSON(whole), 300))
	}
	if err != nil {
		return "", action.LostError{Err: fmt.Errorf("the MCP server's result cannot be read: %w", err)}
	}
	var texts []string
	for _, block := range exactjson.Items(exactjson.Member(whole, "content")) {
		text, err := s.block(ctx, call, gjson.Parse(block))
		if err != nil {
			return "", action.LostError{Err: errors.New(status.Convert(err).Message())}
		}
		texts = append(texts, text)
	}
	text, structured := strings.Join(texts, "\n"), exactjson.Member(whole, "structuredContent")
	if exactjson.Member(whole, "isError") == "true" {
		return "", errors.New(s.Account.Redactor().Text(cmp.Or(text, structured, gjson.Get(whole, "content").Str, "the tool reported an error")))
	}
	if structured == "" || structured == "null" || structured == "{}" && text != "" {
		if structured, err = exactjson.Clean(text); err != nil || !exactjson.IsObject(structured) && !exactjson.IsArray(structured) {
			structured = exactjson.Quote(text)
		}
	}
	if len(structured) > limits.Value {
		return "", action.LostError{Err: outbound.ErrTooLarge}
	}
	return s.Account.Redactor().JSON(structured), nil
}

// isToolResult allows for servers that write empty content as null, or leave it out beside a structure.
func isToolResult(result string) bool {
	content, isError := exactjson.Member(result, "content"), exactjson.Member(result, "isError")
	if isError != "" && isError != "null" && isError != "false" {
		return isError == "true"
	}
	return exactjson.IsArray(content) || content == "null" || content == "" && exactjson.Member(result, "structuredContent") != ""
}

// block returns a piece of content as text. Bytes become a stored file.
func (s *Server) block(ctx context.Context, call *action.Call, block gjson.Result) (string, error) {
	if resource := block.Get("resource"); resource.IsObject() {
		block = resource
	}
	data := cmp.Or(block.Get("data").Str, block.Get("blob").Str)
	switch text := block.Get("text"); {
	case text.Exists():
		return text.String(), nil
	case data == "":
		return block.Raw, nil
	case len(call.Files) == limits.Documents:
		return "", fmt.Errorf("the result has more than the limit of %d files", limits.Documents)
	}
	file, err := s.Files.Import(ctx, call.Tenant, &toolsv1.ImportFileRequest{
		Name: fmt.Sprint("attachment-", len(call.Files)+1), Source: &toolsv1.ImportFileRequest_Content{Content: data},
	})
	if problems := problem.From(err); problems != nil {
		return fmt.Sprintf("(%.40s content that cannot be read: %v)", block.Get("mimeType").Str, problems), nil
	}
	call.Files = append(call.Files, file)
	return fmt.Sprintf("(%s, %.40s, stored as %s)", file.GetName(), cmp.Or(block.Get("mimeType").Str, file.GetMimeType()), file.GetId()), err
}
