package journal

import (
	"cmp"
	"context"
	"time"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// pulse tells whether the stream and this process have been alive all along. If either has not,
// its runs may have gone to another. It is under Client.mu.
type pulse struct {
	// takeoverAfter is 0 where no other process could take the runs.
	takeoverAfter     time.Duration
	heard, doubtUntil time.Time
}

func (p *pulse) silent() bool { return p.takeoverAfter > 0 && time.Since(p.heard) > p.takeoverAfter/2 }

func (p *pulse) hear(news *runsv1.AttachResponse) {
	if p.silent() {
		p.doubtUntil = time.Now().Add(p.takeoverAfter)
	}
	p.heard, p.takeoverAfter = time.Now(), cmp.Or(time.Duration(news.GetTakeoverMs())*time.Millisecond, p.takeoverAfter)
}

// watch ends a stream whose other end has fallen silent, so that the next may reach another replica.
func (c *Client) watch(ctx context.Context, cancel func()) {
	const firstAnswer = 3 * time.Second
	for began, wait := time.Now(), time.Second/4; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		c.mu.Lock()
		p := c.pulse
		c.mu.Unlock()
		switch answered := p.heard.After(began); {
		case answered && p.takeoverAfter == 0:
			return
		case answered && p.silent(), !answered && time.Since(began) > cmp.Or(p.takeoverAfter/4, firstAnswer):
			cancel()
		}
	}
}

// Confirm comes before work that costs money. Where the run may have moved, it waits until the
// events so far are on disk, which proves that it has not.
func (l *Log) Confirm() error {
	l.client.mu.Lock()
	doubtful := l.client.pulse.silent() || time.Now().Before(l.client.pulse.doubtUntil)
	l.client.mu.Unlock()
	if doubtful {
		return l.Sync()
	}
	return nil
}
