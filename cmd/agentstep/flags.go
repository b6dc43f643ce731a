package main

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/agentstep/agentstep/internal/runstate"
)

// moment is a flag that takes a time.
type moment struct{ to **timestamppb.Timestamp }

func (moment) String() string { return "" }
func (moment) Type() string   { return "time" }

func (m moment) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*m.to = timestamppb.New(at)
			return nil
		}
	}
	age, err := runstate.ParseDuration(text)
	if *m.to = timestamppb.New(time.Now().Add(-age)); err != nil {
		return errors.New("write a date such as 2030-01-31, a time in RFC 3339, or an age such as 3d")
	}
	return nil
}

// span is a flag that takes a duration, days included.
type span struct{ to *time.Duration }

func (span) String() string { return "" }
func (span) Type() string   { return "duration" }

func (s span) Set(text string) (err error) {
	*s.to, err = runstate.ParseDuration(text)
	return err
}
