package problem

import (
	"fmt"
	"runtime/debug"
)

// Guard turns a panic into an error.
func Guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}
