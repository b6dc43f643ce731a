package batch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/atomicfile"
)

const ledgerSuffix = ".progress"

// ledger is the results so far, in a file that only grows: a header, then an entry on each line.
type ledger struct {
	header
	file    *os.File
	entries map[string]entry // by key
	keys    []string         // in the order that they first came
	lastRun string
}

// header is what the results were made from.
type header struct {
	// ID is part of each run's request id, so a run that a crash kept out of the file is found
	// again, not made again.
	ID     string `json:"id"`
	Flow   string `json:"flow"`
	Source string `json:"source"`
	Input  string `json:"input"`
	Slot   Slot   `json:"slot"`
}

// entry is one result. Attempt counts the times that the item was retried on purpose.
type entry struct {
	Key     string `json:"key"`
	Item    string `json:"item"`
	Attempt int    `json:"attempt"`
	// Flow is a hash of the flow that it ran on.
	Flow string         `json:"flow"`
	Row  jsontext.Value `json:"row"`
}

func (e entry) get(path string) string { return gjson.GetBytes(e.Row, path).String() }

func (e entry) state() runsv1.State { return runsv1.State(runsv1.State_value[e.get("state")]) }

// readLedger returns nil for a batch that has not begun.
func readLedger(out string) (*ledger, error) {
	path := filepath.Clean(out + ledgerSuffix)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if info, err := os.Stat(out); err == nil && info.Size() > 0 {
			return nil, fmt.Errorf("%s exists, and has no %s to go on from; remove it, or name another file", out, path)
		}
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	l := &ledger{entries: map[string]entry{}}
	if json.Unmarshal(first, &l.header) != nil || l.ID == "" {
		return nil, fmt.Errorf("%s is not the progress of a batch", path)
	}
	for line := range bytes.Lines(rest) {
		var e entry
		if json.Unmarshal(line, &e) == nil { // a crash may have cut a line short
			l.keep(e)
		}
	}
	return l, nil
}

func createLedger(out string, h header) (*ledger, error) {
	if _, err := os.Stat(filepath.Dir(out)); err != nil {
		return nil, fmt.Errorf("there is no folder %s for the results", filepath.Dir(out))
	}
	line, err := json.Marshal(h)
	return &ledger{header: h, entries: map[string]entry{}}, cmp.Or(err, atomicfile.WriteBytes(out+ledgerSuffix, line))
}

func (l *ledger) keep(e entry) {
	if _, known := l.entries[e.Key]; !known {
		l.keys = append(l.keys, e.Key)
	}
	l.entries[e.Key], l.lastRun = e, e.get("id")
}

// add starts a line, which also ends any that a crash cut short.
func (l *ledger) add(e entry) error {
	l.keep(e)
	line, err := json.Marshal(e)
	if err == nil {
		_, err = l.file.Write(append([]byte("\n"), line...))
	}
	return err
}
