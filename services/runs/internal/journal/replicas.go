package journal

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/agentstep/agentstep/internal/work"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// share keeps this process and the others on its store in step.
func (j *Journal) share(ctx context.Context) {
	j.running.Go(func() { j.store.Listen(ctx, j.hear) })
	j.running.Go(func() {
		every(ctx, 2*time.Second, func() {
			// An announcement is lost if its process dies just after the commit.
			j.store.Announce(ctx, store.News{Watched: j.watchers.announceAll()})
		})
	})
	j.running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-j.watchers.toShare:
			}
			j.mu.Lock()
			committed, watched := slices.Collect(maps.Keys(j.unannounced)), j.newlyWatched
			clear(j.unannounced)
			j.newlyWatched = nil
			j.mu.Unlock()
			for _, piece := range j.watchers.takePieces() {
				j.store.Announce(ctx, store.News{Piece: &piece})
			}
			j.store.Announce(ctx, store.News{Committed: committed, Watched: watched, Anew: true})
			time.Sleep(10 * time.Millisecond)
		}
	})
}

func (j *Journal) hear(news store.News) {
	if _ = j.told(news.Seizures, nil); news.Gap {
		j.remindAll()
	}
	if j.watchers.want(news.Watched, news.Anew); news.Piece != nil {
		j.watchers.takeIn(news.Piece)
	}
	for _, id := range news.Committed {
		j.watchers.announce(id)
	}
}

// tellOthers makes a change to what other replicas, if there may be any, are soon told.
func (j *Journal) tellOthers(change func()) {
	if j.store.Shared() {
		j.mu.Lock()
		defer j.mu.Unlock()
		change()
		work.Signal(j.watchers.toShare)
	}
}
