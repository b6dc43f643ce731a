// Package schedule says when a cron schedule ticks. One that names its hours follows the clock
// on the wall, so a change to or from summer time neither skips nor repeats a tick.
package schedule

import (
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones

	"github.com/robfig/cron/v3"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/problem"
)

// Schedule is a parsed schedule.
type Schedule struct {
	spec *cron.SpecSchedule
	zone *time.Location
}

// Parse checks a schedule.
func Parse(given *agentv1.Schedule) (_ Schedule, problems problem.List) {
	zone, err := time.LoadLocation(given.GetTimeZone())
	if err != nil || zone == time.Local {
		problems.Add("timeZone", "%q is not the name of a time zone, such as Europe/Helsinki", given.GetTimeZone())
	}
	parsed, err := cron.ParseStandard("TZ=UTC " + withSunday(given.GetCron()))
	spec, _ := parsed.(*cron.SpecSchedule)
	switch {
	case err != nil || spec == nil:
		problems.Add("cron", "%.60q is not a minute, an hour, a day, a month and a weekday, such as 0 8 * * MON-FRI", given.GetCron())
	case spec.Next(time.Now()).IsZero():
		problems.Add("cron", "that day never comes")
	}
	return Schedule{spec, zone}, problems
}

// withSunday rewrites the weekday 7, which crontab takes and the library does not.
func withSunday(text string) string {
	fields := strings.Fields(text)
	if len(fields) == 5 {
		fields[4] = strings.TrimSuffix(strings.NewReplacer("-7,", "-6,0,", "7,", "0,").Replace(fields[4]+","), ",")
	}
	return strings.Join(fields, " ")
}

// Next returns the first tick after a time.
func (s Schedule) Next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	if s.spec.Hour&everyHour == everyHour {
		zoned := *s.spec
		zoned.Location = s.zone
		return zoned.Next(after)
	}
	// From a little earlier, since a tick in the hour that is skipped falls after it.
	for wall := withZone(after.In(s.zone), time.UTC).Add(-2 * time.Hour); ; {
		wall = s.spec.Next(wall)
		tick := withZone(wall, s.zone)
		if early := wall.Sub(withZone(tick, time.UTC)); early > 0 {
			tick = tick.Add(early)
		}
		if tick.After(after) || wall.IsZero() {
			return tick
		}
	}
}

// withZone returns the time at which clocks in a zone show what t's clock does.
func withZone(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
}

// Latest returns the last tick after one time and not after another, or the zero time.
func (s Schedule) Latest(after, until time.Time) (latest time.Time) {
	for tick := s.Next(after); !tick.After(until) && tick.After(latest); tick = s.Next(tick) {
		latest = tick
	}
	return latest
}
