package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/atomicfile"
)

const ledgerSuffix = ".progress"

// ledger is the results so far, in a file that only grows. Its first line is the batch's id,
// which is part of each run's request id: a result that a crash kept out of the file is
// fetched again, not made again.
type ledger struct {
	id      string
	file    *os.File
	entries map[string]entry // by key
	keys    []string         // in the order that they first came
}

// entry is one result. Attempt counts the times that the item was retried on purpose.
type entry struct {
	Key     string         `json:"key"`
	Item    string         `json:"item"`
	Attempt int            `json:"attempt"`
	Row     jsontext.Value `json:"row"`
}

func (e entry) get(path string) string { return gjson.GetBytes(e.Row, path).String() }

func (e entry) state() runsv1.State { return runsv1.State(runsv1.State_value[e.get("state")]) }

func openLedger(out string) (*ledger, error) {
	path := filepath.Clean(out + ledgerSuffix)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if info, err := os.Stat(out); err == nil && info.Size() > 0 {
			return nil, fmt.Errorf("%s exists, and has no %s to go on from; remove it, or name another file", out, path)
		}
		text = []byte(uuid.NewString() + "\n")
		err = atomicfile.WriteBytes(path, text)
	}
	if err != nil {
		return nil, err
	}
	id, lines, _ := bytes.Cut(text, []byte("\n"))
	l := &ledger{id: string(bytes.TrimSpace(id)), entries: map[string]entry{}}
	if uuid.Validate(l.id) != nil {
		return nil, fmt.Errorf("%s is not the progress of a batch", path)
	}
	for line := range bytes.Lines(lines) {
		var e entry
		if json.Unmarshal(line, &e) == nil { // a crash may have cut the last line short
			l.keep(e)
		}
	}
	if l.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0o600); err == nil && !bytes.HasSuffix(text, []byte("\n")) {
		_, err = l.file.WriteString("\n")
	}
	return l, err
}

func (l *ledger) keep(e entry) {
	if _, known := l.entries[e.Key]; !known {
		l.keys = append(l.keys, e.Key)
	}
	l.entries[e.Key] = e
}

func (l *ledger) add(e entry) error {
	l.keep(e)
	line, err := json.Marshal(e)
	if err == nil {
		_, err = l.file.Write(append(line, '\n'))
	}
	return err
}
