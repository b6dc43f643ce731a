package journal

import "sync"

// changes wakes the watchers of a run. They read what changed from the store, so a slow
// one costs no memory and misses nothing.
type changes struct {
	mu       sync.Mutex
	watchers map[string]map[chan struct{}]bool
}

func (c *changes) announce(runID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for watcher := range c.watchers[runID] {
		signal(watcher)
	}
}

// Watch returns a channel that is signalled after each commit to a run, until stop is called.
func (j *Journal) Watch(runID string) (changed <-chan struct{}, stop func()) {
	c, watcher := &j.changes, make(chan struct{}, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watchers == nil {
		c.watchers = map[string]map[chan struct{}]bool{}
	}
	if c.watchers[runID] == nil {
		c.watchers[runID] = map[chan struct{}]bool{}
	}
	c.watchers[runID][watcher] = true
	return watcher, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if delete(c.watchers[runID], watcher); len(c.watchers[runID]) == 0 {
			delete(c.watchers, runID)
		}
	}
}
