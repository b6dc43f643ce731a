package journal

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"time"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/work"
)

// beatsPerTakeover is how many signs of life a worker may miss.
const beatsPerTakeover = 5

// present returns the workers that are attached here and have been heard of lately.
func (j *Journal) present() (all []string, takers []*attachment) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for worker, a := range j.attached {
		if j.takeoverAfter > 0 && a.silence() > j.takeoverAfter/2 {
			continue
		}
		if all = append(all, worker); a.takesRuns.Load() {
			takers = append(takers, a)
		}
	}
	return all, takers
}

// alive returns the workers whose runs stay theirs. It is not sure until this process has itself
// been in touch with the store for a while, since until then no worker could be heard.
func (j *Journal) alive(ctx context.Context) (workers []string, sure bool, err error) {
	if workers, _ = j.present(); j.takeoverAfter == 0 {
		return workers, true, nil
	}
	j.mu.Lock()
	sure = time.Since(j.lastBeat) < j.takeoverAfter/2 && j.lastBeat.Sub(j.inTouchSince) >= j.takeoverAfter
	j.mu.Unlock()
	elsewhere, err := j.store.Alive(ctx, j.takeoverAfter)
	return append(workers, elsewhere...), sure, err
}

// beatLoop notes the workers that are present, and shows them that this process is.
func (j *Journal) beatLoop(ctx context.Context) {
	failing := false
	every(ctx, j.takeoverAfter/beatsPerTakeover, func() {
		workers, _ := j.present()
		ctx, cancel := context.WithTimeout(ctx, j.takeoverAfter)
		defer cancel()
		err := j.store.Beat(ctx, workers)
		if err != nil && !failing {
			j.report(ctx, "cannot reach the database; retrying", err)
		}
		if failing = err != nil; failing {
			return
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		if time.Since(j.lastBeat) > j.takeoverAfter/2 {
			j.inTouchSince = time.Now()
		}
		j.lastBeat = time.Now()
		work.Signal(j.sweeps)
	})
}

func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ; ctx.Err() == nil; do() {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// sweepLoop looks for runs without an owner after each beat, and when a worker comes or goes.
// With no beats, an idle journal does nothing.
func (j *Journal) sweepLoop(ctx context.Context) {
	var again <-chan time.Time
	notBefore := map[string]time.Time{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.sweeps:
		case <-again:
		}
		err := cmp.Or(j.remind(ctx), j.handOver(ctx, notBefore))
		if again = nil; err != nil || len(notBefore) > 0 {
			again = time.After(250 * time.Millisecond)
		}
		j.report(ctx, "cannot hand over unfinished runs", err)
	}
}

func (j *Journal) remindAll() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, a := range j.attached {
		a.reminded.Store(false)
	}
	work.Signal(j.sweeps)
}

// remind tells a worker of all the runs that it owns, if an assignment may have been lost on its way.
func (j *Journal) remind(ctx context.Context) error {
	j.mu.Lock()
	due := maps.Clone(j.attached)
	j.mu.Unlock()
	if maps.DeleteFunc(due, func(_ string, a *attachment) bool { return a.reminded.Swap(true) }); len(due) == 0 {
		return nil
	}
	runs, err := j.store.Unfinished(ctx, nil)
	for _, run := range runs {
		if owner := due[run.Owner]; owner != nil {
			owner.post(nil, &runsv1.Assignment{RunId: run.ID, Epoch: run.Epoch, Tenant: run.Tenant})
		}
	}
	for _, a := range due {
		a.reminded.CompareAndSwap(true, err == nil)
	}
	return err
}

func (j *Journal) handOver(ctx context.Context, notBefore map[string]time.Time) error {
	_, takers := j.present()
	if takers == nil {
		return nil
	}
	work.Signal(j.manned)
	alive, sure, err := j.alive(ctx)
	if err != nil || !sure {
		return err
	}
	orphans, err := j.store.Unfinished(ctx, alive)
	held := maps.Clone(notBefore)
	clear(notBefore)
	for i := 0; i < len(orphans) && err == nil && ctx.Err() == nil; i++ {
		// Runs that keep dying together come back apart, so that only the guilty one goes on doing so.
		run, at := orphans[i], held[orphans[i].ID]
		if at.IsZero() && run.Crashes > 1 {
			at = time.Now().Add(rand.N(time.Duration(run.Crashes) * 400 * time.Millisecond)) //nolint:gosec // jitter
		}
		if time.Now().Before(at) {
			notBefore[run.ID] = at
			continue
		}
		err = j.told(j.store.Adopt(context.WithoutCancel(ctx), run.Tenant, run.ID, run.Epoch, takers[i%len(takers)].worker))
	}
	return err
}
