package journal

import (
	"strings"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/work"
)

// Draft passes a reply to watchers while it is being written. Whatever is written while the
// stream is busy leaves as one piece, and nothing is stored.
type Draft struct {
	log      *Log
	sequence int32
	step     string
	round    int32

	// Under client.mu.
	text         strings.Builder
	sent         int
	done, queued bool
}

// Draft starts the reply that will follow the event with this sequence.
func (l *Log) Draft(sequence int32, step string, round int32) *Draft {
	return &Draft{log: l, sequence: sequence, step: step, round: round}
}

// Write adds text.
func (d *Draft) Write(text string) {
	d.log.client.mu.Lock()
	defer d.log.client.mu.Unlock()
	if text != "" && d.text.Len() < limits.Value {
		d.log.draft = d
		d.text.WriteString(text)
		d.queue()
	}
}

// Close ends the reply.
func (d *Draft) Close() {
	d.log.client.mu.Lock()
	defer d.log.client.mu.Unlock()
	if d.log.draft == d {
		d.log.draft, d.done = nil, true
		d.queue()
	}
}

func (d *Draft) queue() {
	if c := d.log.client; !d.queued {
		d.queued, c.drafts = true, append(c.drafts, d)
		work.Signal(c.queued)
	}
}

func (c *Client) takeDrafts() (pieces []*runsv1.Draft) {
	for _, d := range c.drafts {
		pieces = append(pieces, &runsv1.Draft{RunId: d.log.RunID, Epoch: d.log.epoch, Done: d.done, Event: &runsv1.Event{
			Sequence: d.sequence, Step: d.step, Round: d.round,
			Kind: &runsv1.Event_TextDelta{TextDelta: &runsv1.TextDelta{Text: d.text.String()[d.sent:], First: d.sent == 0}},
		}})
		d.sent, d.queued = d.text.Len(), false
	}
	c.drafts = nil
	return pieces
}
