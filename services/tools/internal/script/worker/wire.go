package worker

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/agentstep/agentstep/internal/limits"
)

// A worker writes an empty frame once it is ready, and then answers each frame with one.
// A frame is its length in four bytes, a line of JSON, and a body that holds users' JSON.

const (
	// MaxCode bounds the text of a script.
	MaxCode = 256 << 10
	// MaxLog bounds what is kept of a script's printing, and of its error.
	MaxLog = 16 << 10
	// MaxOutput bounds a result. A worker cuts a longer one a byte later, to show that it was.
	MaxOutput = limits.Value
	// MaxReply leaves room for the line before the result.
	MaxReply = MaxOutput + 16*MaxCode
)

// Request asks for a script to be run or checked.
type Request struct {
	Code      string `json:"code"`
	CheckOnly bool   `json:"checkOnly"`
	TimeoutMs int64  `json:"timeoutMs"`
	// Data is the JSON list of input, steps and input_args.
	Data string `json:"-"`
}

// Limit names what a script used up.
type Limit string

// The limits that a worker notices.
const (
	Time   Limit = "time"
	Memory Limit = "memory"
)

// Reply is how a request ended. A script can forge its own, so nothing in it is trusted.
type Reply struct {
	Error    string     `json:"error"`
	Exceeded Limit      `json:"exceeded"`
	Line     int        `json:"line"`
	Log      string     `json:"log"`
	Reads    [][]string `json:"reads"`
	Output   string     `json:"-"`
}

func writeFrame(w io.Writer, header any, body string) error {
	line, err := json.Marshal(header)
	if err != nil {
		return err
	}
	size := len(line) + 1 + len(body)
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+size), uint32(size)) //nolint:gosec // a gRPC message is far smaller
	_, err = w.Write(append(append(append(frame, line...), '\n'), body...))
	return err
}

func readFrame(r io.Reader, limit uint32, header any) (body string, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil || size == 0 {
		return "", err
	}
	if size > limit {
		return "", fmt.Errorf("a frame of %d bytes is past the limit", size)
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(r, frame); err != nil {
		return "", err
	}
	line, rest, _ := bytes.Cut(frame, []byte("\n"))
	return string(rest), json.Unmarshal(line, header)
}
