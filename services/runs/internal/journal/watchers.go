package journal

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/work"
)

// watchers wakes the watchers of a run. They read events from the store and text from a
// draft that they share, so a slow one holds nothing up and misses no event.
type watchers struct {
	mu     sync.Mutex
	byRun  map[string]map[*Watcher]bool
	drafts map[string]*draft // the reply that each run is writing
	relays map[string]*relay
	// toShare is signalled when there is news for other replicas.
	toShare chan struct{}
}

// draft is the text so far of the reply that will follow an event.
type draft struct {
	from  *attachment // nil if it is another replica's
	epoch int32
	first *runsv1.Event
	text  strings.Builder
}

// piece returns about so many bytes of the text from an offset, in whole characters.
func (d *draft) piece(from, most int) string {
	text := d.text.String()
	end := min(len(text), from+most)
	for end < len(text) && !utf8.RuneStart(text[end]) {
		end++
	}
	return text[from:end]
}

// mostDrafts bounds the replies that a slow watcher keeps alive. It skips older ones.
const mostDrafts = 16

// Watcher follows one run.
type Watcher struct {
	// Committed is signalled at the start and after each commit, and Written when there is new text.
	Committed, Written chan struct{}

	all   *watchers
	runID string
	// Under all.mu.
	drafts []*draft
	taken  int // of the first draft's text
}

// Watch follows a run until Stop is called.
func (j *Journal) Watch(runID string, withText bool) *Watcher {
	all := &j.watchers
	if withText {
		defer j.tellOthers(func() { j.newlyWatched = append(j.newlyWatched, runID) })
	}
	w := &Watcher{Committed: make(chan struct{}, 1), all: all, runID: runID}
	work.Signal(w.Committed)
	all.mu.Lock()
	defer all.mu.Unlock()
	if withText {
		w.Written = make(chan struct{}, 1)
		w.add(all.drafts[runID])
	}
	if all.byRun[runID] == nil {
		all.byRun[runID] = map[*Watcher]bool{}
	}
	all.byRun[runID][w] = true
	return w
}

// Stop ends the watch.
func (w *Watcher) Stop() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if delete(w.all.byRun[w.runID], w); len(w.all.byRun[w.runID]) == 0 {
		delete(w.all.byRun, w.runID)
		if d := w.all.drafts[w.runID]; d != nil && d.from == nil {
			delete(w.all.drafts, w.runID)
		}
	}
}

func (w *Watcher) add(d *draft) {
	if d == nil || w.Written == nil {
		return
	}
	if w.drafts = append(w.drafts, d); len(w.drafts) > mostDrafts {
		w.dropFirst()
	}
}

func (w *Watcher) dropFirst() { w.drafts, w.taken = slices.Delete(w.drafts, 0, 1), 0 }

// Deltas takes the new text that follows the event with this sequence.
func (w *Watcher) Deltas(after int32) (deltas []*runsv1.Event) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	for len(w.drafts) > 0 && w.drafts[0].first.GetSequence() <= after {
		d := w.drafts[0]
		for d.first.GetSequence() == after && w.taken < d.text.Len() {
			text := d.piece(w.taken, limits.Chunk)
			deltas = append(deltas, &runsv1.Event{
				Sequence: after, Time: timestamppb.Now(), Step: d.first.GetStep(), Round: d.first.GetRound(),
				Kind: &runsv1.Event_TextDelta{TextDelta: &runsv1.TextDelta{Text: text, First: w.taken == 0}},
			})
			w.taken += len(text)
		}
		if d.first.GetSequence() == after && w.all.drafts[w.runID] == d {
			break
		}
		w.dropFirst()
	}
	return deltas
}

func (all *watchers) announce(runID string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for w := range all.byRun[runID] {
		work.Signal(w.Committed)
	}
}

func (all *watchers) write(from *attachment, pieces []*runsv1.Draft) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, piece := range pieces {
		id, delta := piece.GetRunId(), piece.GetEvent().GetTextDelta()
		d := all.drafts[id]
		switch {
		case delta.GetFirst() && (d == nil || d.epoch <= piece.GetEpoch()):
			d = all.begin(id, &draft{from: from, epoch: piece.GetEpoch(), first: piece.GetEvent()})
		case d == nil || d.from != from || d.epoch != piece.GetEpoch() || d.first.GetSequence() != piece.GetEvent().GetSequence():
			continue // a stale owner's, or one whose start was lost
		}
		if all.extend(id, d, delta.GetText()); piece.GetDone() {
			delete(all.drafts, id)
		}
	}
}

func (all *watchers) begin(id string, d *draft) *draft {
	all.drafts[id] = d
	for w := range all.byRun[id] {
		w.add(d)
	}
	return d
}

func (all *watchers) extend(id string, d *draft, text string) {
	d.text.WriteString(text)
	for w := range all.byRun[id] {
		work.Signal(w.Written)
	}
	all.relay(id)
}

// abandon forgets the drafts of a stream that has ended.
func (all *watchers) abandon(from *attachment) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.drafts, func(_ string, d *draft) bool { return d.from == from })
}

// announceAll returns the runs whose text someone here wants.
func (all *watchers) announceAll() (wanted []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for id, some := range all.byRun {
		withText := false
		for w := range some {
			work.Signal(w.Committed)
			withText = withText || w.Written != nil
		}
		if withText {
			wanted = append(wanted, id)
		}
	}
	return wanted
}
