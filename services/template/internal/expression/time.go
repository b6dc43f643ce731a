package expression

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for hosts that have no zones of their own

	"github.com/cockroachdb/apd/v3"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/ncruces/go-strftime"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

// The seconds at the start of the years 1 and 10000.
const firstSecond, pastLastSecond = -62135596800, 253402300800

// plainFormats are those in which the day cannot be taken for the month.
var plainFormats = []string{
	"%FT%T%:z", "%F", "%FT%T", "%FT%T%z", "%FT%R%:z", "%FT%R", "%F %T", "%F %T%:z", "%F %T %z", "%F %T %Z", "%F %R", "%Y/%m/%d",
	"%a, %-d %b %Y %T %z", "%a, %-d %b %Y %T %Z", "%-d %b %Y", "%-d %B %Y", "%b %-d, %Y", "%B %-d, %Y",
}

func now([]string) (string, error) { return strconv.FormatInt(time.Now().Unix(), 10), nil }

func parseTime(texts []string) (string, error) {
	zone, err := loadZone(optional(texts, 2))
	if err != nil {
		return "", err
	}
	text, formats, advice := strings.TrimSpace(texts[0]), plainFormats, `for certain; check it, or give its format, such as "%d/%m/%Y"`
	if format := optional(texts, 1); format != "" {
		formats = []string{format}
	}
	for _, format := range formats {
		var parsed time.Time
		if parsed, err = strftime.Parse(format, text); err != nil {
			continue
		}
		if parsed, err = place(parsed, format, zone); err != nil {
			return "", fmt.Errorf("%q %w", problem.Shorten(text, 40), err)
		}
		return seconds(parsed)
	}
	if mismatch, ok := errors.AsType[*time.ParseError](err); !ok {
		return "", err // about the format itself
	} else if len(formats) == 1 {
		advice = fmt.Sprintf("in the format %q%s", problem.Shorten(formats[0], 40), problem.Shorten(mismatch.Message, 40))
	}
	return "", fmt.Errorf("cannot read %q as a time %s", problem.Shorten(text, 40), advice)
}

// place finds the one moment that a parsed time means.
func place(parsed time.Time, format string, zone *time.Location) (time.Time, error) {
	codes := strings.ReplaceAll(format, "%%", "")
	switch abbreviation, _ := parsed.Zone(); {
	case parsed.Year() == 0:
		return parsed, errors.New("has no year")
	case strings.Contains(codes, "%z") || strings.Contains(codes, "%:z"):
		return parsed, nil
	case !strings.Contains(codes, "%Z") && !strings.Contains(codes, "%+"):
		return onClocksOf(zone, parsed)
	case abbreviation != "UTC" && abbreviation != "GMT":
		return parsed, errors.New("names its zone by letters that several places may use; give an offset, or a zone such as America/Chicago")
	default:
		return parsed, nil
	}
}

// onClocksOf refuses a reading that a change of the clocks skips or repeats.
func onClocksOf(zone *time.Location, reading time.Time) (time.Time, error) {
	var moments []time.Time
	for _, days := range []int{-1, 1} {
		_, offset := reading.AddDate(0, 0, days).In(zone).Zone()
		moment := reading.Add(-time.Duration(offset) * time.Second)
		if _, then := moment.In(zone).Zone(); then == offset {
			moments = append(moments, moment)
		}
	}
	if len(slices.CompactFunc(moments, time.Time.Equal)) != 1 {
		return reading, fmt.Errorf("is skipped or repeated when the clocks change in %s; give an offset", zone)
	}
	return moments[0], nil
}

func seconds(moment time.Time) (string, error) {
	total := apd.New(int64(moment.Nanosecond()), -9)
	total.Reduce(total)
	_, err := exact.Add(total, total, apd.New(moment.Unix(), 0))
	return number(total, err)
}

func formatTime(args []string) (string, error) {
	moment, err := momentOf(args[0])
	if err != nil {
		return "", err
	}
	return onTexts(func(texts []string) (string, error) {
		zone, err := loadZone(optional(texts, 1))
		switch format := optional(texts, 0); {
		case err != nil:
			return "", err
		case format == "":
			return exactjson.Quote(moment.In(zone).Format(time.RFC3339Nano)), nil
		case len(format) > limits.Value/16: // a code of two bytes gives up to 30
			return "", ErrTooMuch
		default:
			return exactjson.Quote(strftime.Format(format, moment.In(zone))), nil
		}
	})(args[1:])
}

func momentOf(value string) (time.Time, error) {
	total := decimal(value)
	if total == nil {
		return time.Time{}, WrongType("seconds, such as $PARSE_TIME gives", value)
	}
	var whole, fraction, nanoseconds apd.Decimal
	total.Modf(&whole, &fraction)
	fraction.Exponent += 9
	fraction.Modf(&nanoseconds, nil)
	second, err := whole.Int64()
	if err != nil || second < firstSecond || second >= pastLastSecond {
		return time.Time{}, fmt.Errorf("as seconds, %s is outside the years 1 to 9999; divide milliseconds by 1000", Describe(value))
	}
	nanosecond, err := nanoseconds.Int64()
	return time.Unix(second, nanosecond), err
}

var (
	// zones saves reading a file for each item of a list.
	zones, _ = lru.New[string, *time.Location](1024)
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)*$`)
)

// loadZone never gives the host's own zone, which would differ between replicas.
func loadZone(name string) (*time.Location, error) {
	name = cmp.Or(name, "UTC")
	if zone, ok := zones.Get(name); ok {
		return zone, nil
	}
	if name != "Local" && zoneName.MatchString(name) {
		name = strings.Clone(name) // it may be a slice of a large request
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Add(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf("unknown time zone %q; write one such as Europe/Lisbon", problem.Shorten(name, 40))
}
