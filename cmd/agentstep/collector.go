package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector lets garbage grow to 40 MB, or to a quarter of what is live if that is more. Go's
// default of all that is live collects a server's small heap many times a second, and doubles a large one.
func paceCollector() {
	const leastRoom, mostPercent = 40 << 20, 1000 // Go scales its smallest heap, 4 MB, by the percentage
	scanned := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(scanned)
	live := uint64(1)
	for _, sample := range scanned {
		live += sample.Value.Uint64()
	}
	debug.SetGCPercent(int(min(max(100*leastRoom/live, 25), mostPercent)))
	// The next collection frees this, and so calls again.
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}
