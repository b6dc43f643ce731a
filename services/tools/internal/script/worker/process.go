package worker

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
	"time"
)

const (
	startTimeout = 30 * time.Second
	// grace lets a worker report a timeout itself, with the line and the log, before it is ended.
	grace = 500 * time.Millisecond
)

// Command returns the program of a worker, made by exec.CommandContext with this context.
type Command func(context.Context) (*exec.Cmd, error)

type process struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  io.ReadCloser
	stderr   head
	// interrupt makes the process end and its pipes fail, without waiting.
	interrupt context.CancelFunc
	expiry    *time.Timer
}

// start returns a process that is ready, and that ends with life at the latest.
func start(ctx, life context.Context, command Command) (_ *process, err error) {
	p := &process{}
	life, p.interrupt = context.WithCancel(life)
	defer context.AfterFunc(ctx, p.interrupt)()
	defer time.AfterFunc(startTimeout, p.interrupt).Stop()
	if err := p.launch(life, command); err != nil {
		p.interrupt()
		return nil, err
	}
	if _, err := readFrame(p.replies, 0, nil); err != nil {
		return nil, errors.New(p.stop())
	}
	return p, nil
}

func (p *process) launch(life context.Context, command Command) (err error) {
	if p.cmd, err = command(life); err != nil {
		return err
	}
	if p.requests, err = p.cmd.StdinPipe(); err != nil {
		return err
	}
	if p.replies, err = p.cmd.StdoutPipe(); err != nil {
		return err
	}
	p.cmd.Stderr = &p.stderr
	// Closing comes before killing, so that a worker can collect its own child.
	p.cmd.Cancel = func() error { return errors.Join(p.requests.Close(), p.replies.Close()) }
	p.cmd.WaitDelay = time.Second
	return p.cmd.Start()
}

var errUnsent = errors.New("the worker ended before it had the script")

// ask sends one request. After an error the process is of no more use.
func (p *process) ask(ctx context.Context, request Request) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.TimeoutMs)*time.Millisecond+grace)
	defer cancel()
	disarm := context.AfterFunc(ctx, p.interrupt)
	if err = writeFrame(p.requests, request, request.Data); err != nil {
		err = errUnsent
	} else {
		reply.Output, err = readFrame(p.replies, MaxReply, &reply)
	}
	if !disarm() {
		return Reply{}, ctx.Err()
	}
	return reply, err
}

// stop waits for the process to end, and returns its last words or else its exit status.
func (p *process) stop() string {
	p.interrupt()
	_ = p.cmd.Wait()
	if line, _, _ := strings.Cut(string(p.stderr), "\n"); line != "" {
		return line
	}
	return p.cmd.ProcessState.String()
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(text []byte) (int, error) {
	*h = append(*h, text[:min(len(text), 1024-len(*h))]...)
	return len(text), nil
}
