package schedule_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/services/agent/internal/schedule"
)

func TestTicksAroundChangesOfTheClock(t *testing.T) {
	for _, c := range []struct {
		cron, zone, from string
		want             []string
	}{
		{"30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", []string{"03-14 07:30", "03-15 06:30"}},
		{"30 3 * * *", "Europe/Helsinki", "2027-03-27T12:00:00Z", []string{"03-28 01:30", "03-29 00:30"}},
		{"30 1 * * *", "America/New_York", "2027-11-06T12:00:00Z", []string{"11-07 05:30", "11-08 06:30"}},
		{"@hourly", "America/New_York", "2027-11-07T04:30:00Z", []string{"11-07 05:00", "11-07 06:00", "11-07 07:00"}},
		{"0 8 * * 6-7", "", "2027-01-01T08:00:00Z", []string{"01-02 08:00", "01-03 08:00", "01-09 08:00"}},
		{"0 8 * * MON-FRI", "", "2027-01-01T08:00:00Z", []string{"01-04 08:00"}},
	} {
		s, problems := schedule.Parse(&agentv1.Schedule{Cron: c.cron, TimeZone: c.zone})
		require.Empty(t, problems)
		from, _ := time.Parse(time.RFC3339, c.from)
		at := from
		for _, want := range c.want {
			at = s.Next(at)
			assert.Equal(t, want, at.UTC().Format("01-02 15:04"), c)
		}
		assert.True(t, s.Latest(from, at.Add(time.Minute)).Equal(at))
		assert.True(t, s.Latest(at, at.Add(time.Minute)).IsZero())
	}
}

func TestBadSchedules(t *testing.T) {
	for _, given := range []*agentv1.Schedule{{Cron: "0 8 * *"}, {Cron: "@every 1s"}, {Cron: "0 0 30 2 *"}, {Cron: "TZ="}, {Cron: "@daily", TimeZone: "Helsinki"}} {
		_, problems := schedule.Parse(given)
		assert.Len(t, problems, 1, given.String())
	}
}
