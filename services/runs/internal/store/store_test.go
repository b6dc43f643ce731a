package store_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/internal/sqldb/sqldbtest"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// each is the conformance suite's way in.
func each(t *testing.T, test func(*testing.T, *store.Store)) {
	sqldbtest.Each(t, func(t *testing.T, at sqldb.Location) {
		s, err := store.Open(t.Context(), at)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		test(t, s)
	})
}

// commit appends one event to a run of the tenant a.
func commit(t *testing.T, s *store.Store, id string, epoch, sequence int32) *runsv1.Receipt {
	a := &runsv1.Append{
		Summary: &runsv1.Run{Id: id, State: runsv1.State_STATE_RUNNING, RequestId: "request"},
		Tenant:  "a", Epoch: epoch, Events: []*runsv1.Event{{Sequence: sequence}},
	}
	if sequence == 1 {
		a.Creation = &runsv1.Creation{Plan: []byte("plan"), PlanDigest: []byte("digest")}
	}
	receipts, err := s.Commit(t.Context(), []store.Append{{Append: a, Worker: "w"}})
	require.NoError(t, err)
	return receipts[0]
}

func TestAppendsAreFencedAndSafeToResend(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		for _, sequence := range []int32{1, 2, 1, 2} {
			assert.Equal(t, sequence, commit(t, s, "run", 1, sequence).GetCommitted())
		}
		assert.True(t, commit(t, s, "run", 1, 4).GetLost(), "a gap")
		assert.Equal(t, "run", commit(t, s, "twin", 1, 1).GetDuplicate().GetRunId())

		_, err := s.Seize(t.Context(), "a", "run", "other", func(store.Head) (*runsv1.Event, error) { return nil, nil })
		require.NoError(t, err)
		assert.True(t, commit(t, s, "run", 1, 3).GetLost(), "a stale owner")
		assert.EqualValues(t, 3, commit(t, s, "run", 2, 3).GetCommitted())

		events, _, err := s.Events(t.Context(), "a", "run", 0, 10)
		require.NoError(t, err)
		assert.Len(t, events, 3)
	})
}

func TestTenantsSeeOnlyTheirOwn(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		commit(t, s, "run", 1, 1)
		_, err := s.Head(t.Context(), "b", "run")
		require.ErrorIs(t, err, store.ErrNotFound)
		_, err = s.FindRequest(t.Context(), "b", "request")
		require.ErrorIs(t, err, store.ErrNotFound)
		runs, _, err := s.Summaries(t.Context(), "b", nil, 10)
		require.NoError(t, err)
		assert.Empty(t, runs)
	})
}

func TestDefinitionsGetAVersionOnlyWhenTheyChange(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		put := func(source, body string) int32 {
			stored, err := s.PutDefinitions(t.Context(), "a", source, []*runsv1.Definition{{Kind: "role", Name: "r", Body: []byte(body)}})
			require.NoError(t, err)
			return stored[0].GetVersion()
		}
		list := func(historyKind string) (versions []string) {
			kept, removed, err := s.Definitions(t.Context(), "a", historyKind, "")
			require.NoError(t, err)
			for _, d := range append(kept, removed...) {
				versions = append(versions, fmt.Sprint(d.GetVersion(), string(d.GetBody())))
			}
			return versions
		}
		assert.Equal(t, []int32{1, 1, 2}, []int32{put("", "x"), put("file", "x"), put("file", "y")})
		assert.Equal(t, [][]string{{"2y"}, {"1x", "2y"}}, [][]string{list(""), list("role")})
		put("", "")
		assert.Equal(t, []string{"3"}, list("role"))
		assert.Equal(t, int32(3), put("", "x"))
	})
}

func TestAResendThatOverlapsWhatIsStored(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		var appends []store.Append
		for i := range int32(40) {
			appends = append(appends, store.Append{Append: &runsv1.Append{
				Tenant: "a", Epoch: 1, Events: []*runsv1.Event{{Sequence: i + 1}},
				Summary: &runsv1.Run{Id: "run", State: runsv1.State_STATE_RUNNING, RequestId: "a\x00b", Labels: map[string]string{"k": strings.Repeat("😀", 1024)}},
			}})
		}
		appends[0].Creation = &runsv1.Creation{Plan: []byte("plan"), PlanDigest: []byte("digest")}
		for _, upTo := range []int{20, 40} {
			receipts, err := s.Commit(t.Context(), appends[:upTo])
			require.NoError(t, err)
			for i, receipt := range receipts {
				assert.EqualValues(t, i+1, receipt.GetCommitted())
			}
		}
		events, more, err := s.Events(t.Context(), "a", "run", 5, 30)
		require.NoError(t, err)
		assert.Equal(t, "30 true", fmt.Sprint(len(events), more))
	})
}

func TestARunThatKeepsLosingItsOwnerFails(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		commit(t, s, "run", 1, 1)
		state := func() string {
			head, err := s.Head(t.Context(), "a", "run")
			require.NoError(t, err)
			return head.Summary.GetError().GetReason()
		}
		const progressAt, pardonedAt = 3, 8
		for epoch := int32(1); epoch < pardonedAt+store.MostCrashes; epoch++ {
			require.Empty(t, state())
			if epoch == pardonedAt {
				require.NoError(t, s.Pardon(t.Context(), "w"))
			}
			if epoch == progressAt {
				_, err := s.Commit(t.Context(), []store.Append{{Append: &runsv1.Append{
					Tenant: "a", Epoch: epoch, Summary: &runsv1.Run{Id: "run", State: runsv1.State_STATE_RUNNING},
					Events: []*runsv1.Event{{Sequence: 2, Kind: &runsv1.Event_StepEnded{StepEnded: &runsv1.StepEnded{}}}},
				}}})
				require.NoError(t, err)
			}
			for _, wins := range []int{1, 0} {
				seized, err := s.Adopt(t.Context(), "a", "run", epoch, "w")
				require.NoError(t, err)
				assert.Len(t, seized, wins)
			}
		}
		assert.Equal(t, "CRASH_LOOP", state())
	})
}
