package loopfour

import (
	"fmt"
	"strings"
	"time"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/runstate"
)

func (w *workflow) approval(config *source.Node) native.JSON {
	var approvers []string
	if list := config.Get("approvers").Decoded(); list.IsText() && !list.IsEmpty() {
		approvers = append(approvers, w.read.Text(list))
	} else if !list.IsEmpty() {
		for _, approver := range list.Items() {
			approvers = append(approvers, w.read.Text(approver))
		}
	}
	ms := config.Get("timeoutMs").Int(1, int(runstate.LongestWait.Milliseconds()), int((24 * time.Hour).Milliseconds()))
	expiry := (time.Duration(ms) * time.Millisecond).String()
	if hours, whole := strings.CutSuffix(expiry, "h0m0s"); whole {
		expiry = fmt.Sprint(hours, "h")
	}
	return native.Object("reason", w.read.Text(config.Get("reason")), "approvers", approvers, "expiresIn", expiry)
}

func (w *workflow) table(config *source.Node) native.JSON {
	operation := config.Need("operation").OneOf("insert", "update", "upsert", "delete", "find", "getById")
	args := []any{"table", w.read.Text(config.Need("table", "tableName", "tableId"))}
	take := func(member *source.Node, name string) { args = append(args, name, w.read.Value(member)) }
	switch operation {
	case "update", "delete":
		take(config.Need("matchKey"), "matchKey")
		take(config.Need("matchValue"), "matchValue")
	case "upsert":
		take(config.Need("matchKey"), "matchKey")
		take(config.Get("matchValue"), "matchValue")
	case "find":
		take(config.Get("filter").Decoded(), "filter")
		take(config.Get("limit"), "limit")
	case "getById":
		take(config.Need("id", "rowId"), "id")
	}
	if operation == "insert" || operation == "update" || operation == "upsert" {
		take(config.Need("data").Decoded(), "data")
	}
	config.Note("a table starts empty here, and its results have our shape; check what later steps read of them")
	return native.Object("name", "data_table."+operation, "args", native.Object(args...))
}

func (w *workflow) files(config *source.Node) native.JSON {
	if config.Need("operation").OneOf("getFile", "listFiles") != "getFile" {
		return native.Object("name", "list_files")
	}
	file := config.Need("fileId", "path")
	return native.Object("name", "getFile", "args", native.Object(file.Key, w.read.Text(file), "mode", config.Get("mode").OneOf("url", "content")))
}
