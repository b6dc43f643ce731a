package store

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/agentstep/agentstep/internal/sqldb"
)

// News is what one process tells the others that share the store.
type News struct {
	From string
	// Committed has the ids of runs that have new events.
	Committed []string  `json:",omitempty"`
	Seizures  []Seizure `json:",omitempty"`
	// Watched has those of runs whose text is wanted, and Anew says from its start.
	Watched []string `json:",omitempty"`
	Anew    bool     `json:",omitempty"`
	Piece   *Piece   `json:",omitempty"`
	// Gap says that some may have been missed.
	Gap bool `json:"-"`
}

// Piece is text of the reply that will follow an event.
type Piece struct {
	RunID, Step, Text string
	Round, Sequence   int32
	Offset            int
}

func (s *Store) publish(ctx context.Context, to sqldb.Queries, news News) error {
	if !s.db.Shared {
		return nil
	}
	news.From = s.id
	text, err := json.Marshal(news)
	return cmp.Or(err, to.Notify(ctx, string(text)))
}

// Announce tells the others what they can do without for a while, so it reports no failure. It is
// apart from commits, since PostgreSQL commits notifications one at a time.
func (s *Store) Announce(ctx context.Context, news News) {
	const most = 80
	for rest := news; len(rest.Committed)+len(rest.Watched) > 0 || rest.Piece != nil; rest.Piece = nil {
		committed, watched := min(most, len(rest.Committed)), min(most, len(rest.Watched))
		_ = s.publish(ctx, s.db.Queries, News{Committed: rest.Committed[:committed], Watched: rest.Watched[:watched], Anew: rest.Anew, Piece: rest.Piece})
		rest.Committed, rest.Watched = rest.Committed[committed:], rest.Watched[watched:]
	}
}

// Listen passes on the others' news until the context ends.
func (s *Store) Listen(ctx context.Context, hear func(News)) {
	s.db.Listen(ctx, func(message string) {
		var news News
		if news.Gap = json.Unmarshal([]byte(message), &news) != nil; news.From != s.id {
			hear(news)
		}
	})
}
