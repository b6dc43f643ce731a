package worker

import (
	"math"
	"os"
	"os/signal"
	"syscall"
)

// Serve makes this process a worker, and never returns.
func Serve(answer func(Request) Reply) {
	// A terminal signals the whole group, while the server may still be finishing its runs.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	_, _ = os.Stdout.Write(make([]byte, 4))
	for {
		var request Request
		var err error
		if request.Data, err = readFrame(os.Stdin, math.MaxInt32, &request); err != nil {
			os.Exit(0)
		}
		// Reading goes on meanwhile, so the end of the input ends even a script that is stuck.
		go func() {
			reply := answer(request)
			if writeFrame(os.Stdout, reply, reply.Output[:min(len(reply.Output), MaxOutput+1)]) != nil {
				os.Exit(0)
			}
		}()
	}
}
