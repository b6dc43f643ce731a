package journal

import (
	"cmp"
	"time"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/work"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// relay is a run's reply on its way to watchers on other replicas. It is under watchers.mu.
type relay struct {
	draft *draft // may be nil
	sent  int
	until time.Time
}

// relayFor is how long another replica's wish for a run's text holds. It repeats that more often.
const relayFor = 5 * time.Second

// want starts each text over if the wish is a new watcher's.
func (all *watchers) want(runs []string, anew bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, id := range runs {
		if all.relays[id] = cmp.Or(all.relays[id], &relay{}); anew {
			all.relays[id].sent = 0
		}
		all.relays[id].until = time.Now().Add(relayFor)
		all.relay(id)
	}
}

// relay notes that a run's reply may have grown.
func (all *watchers) relay(id string) {
	r, d := all.relays[id], all.drafts[id]
	if r == nil || d == nil || d.from == nil {
		return
	}
	if r.draft != d {
		r.draft, r.sent = d, 0
	}
	work.Signal(all.toShare)
}

// takePieces returns the text that other replicas have not been sent.
func (all *watchers) takePieces() (pieces []store.Piece) {
	const most = 1000 // fits a notification however it is escaped
	all.mu.Lock()
	defer all.mu.Unlock()
	for id, r := range all.relays {
		for d := r.draft; d != nil && r.sent < d.text.Len(); {
			text := d.piece(r.sent, most)
			pieces = append(pieces, store.Piece{RunID: id, Step: d.first.GetStep(), Round: d.first.GetRound(), Sequence: d.first.GetSequence(), Offset: r.sent, Text: text})
			r.sent += len(text)
		}
		if time.Now().After(r.until) {
			delete(all.relays, id)
		}
	}
	return pieces
}

// takeIn adds text from another replica, where it follows what is here.
func (all *watchers) takeIn(piece *store.Piece) {
	all.mu.Lock()
	defer all.mu.Unlock()
	d := all.drafts[piece.RunID]
	if len(all.byRun[piece.RunID]) > 0 && piece.Offset == 0 && (d == nil || d.first.GetSequence() < piece.Sequence) {
		d = all.begin(piece.RunID, &draft{first: &runsv1.Event{Step: piece.Step, Round: piece.Round, Sequence: piece.Sequence}})
	}
	if d != nil && d.from == nil && d.first.GetSequence() == piece.Sequence && piece.Offset <= d.text.Len() {
		all.extend(piece.RunID, d, piece.Text[min(len(piece.Text), d.text.Len()-piece.Offset):])
	}
}
