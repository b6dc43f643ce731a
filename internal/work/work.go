// Package work has what the services' goroutines share: surviving a panic, not being held up, and waking each other.
package work

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

type panicError struct{ error }

// Panicked makes an error of what recover returned.
func Panicked(cause any) error { return panicError{fmt.Errorf("panic: %v\n%s", cause, debug.Stack())} }

// Guard turns a panic into an error.
func Guard(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = Panicked(cause)
		}
	}()
	return do()
}

// Await waits for something that cannot be interrupted, or leaves it running when the context ends.
func Await[T any](ctx context.Context, do func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error)
	go func() {
		err := Guard(func() (err error) {
			result, err = do()
			return err
		})
		select {
		case done <- err:
		case <-ctx.Done():
			if errors.As(err, new(panicError)) {
				slog.Error("abandoned work failed", "error", err)
			}
		}
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Signal wakes whoever reads a channel with room for one, now or when it next looks.
func Signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
