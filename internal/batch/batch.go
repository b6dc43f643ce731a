// Package batch runs a flow once for each of many inputs. However often it is stopped and
// started, an item that has not changed is run once.
package batch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Batch is what to run, and where the results go.
type Batch struct {
	Services grpc.ClientConnInterface
	// Request is what every item's request starts from.
	Request     *agentv1.RunFlowRequest
	Items       []Item
	Slot        Slot
	Out         string // .csv, or else JSON Lines
	Concurrency int
	RetryFailed bool
	// Report is told of each item as it ends, one at a time.
	Report func(Result)

	mu        sync.Mutex
	ledger    *ledger
	results   []entry // by item
	nextWrite time.Time
}

// Result is how one item went.
type Result struct {
	Item    string
	State   runsv1.State
	Problem string
	USD     float64
	// Kept says that the result is from an earlier start of the batch.
	Kept bool
}

// UnusableError means that the batch could not begin.
type UnusableError struct{ error }

// Run returns when every item has ended or waits. If the context ends, it starts no more
// and waits for those under way.
func (b *Batch) Run(ctx context.Context) (err error) {
	if b.ledger, err = openLedger(b.Out); err != nil {
		return UnusableError{err}
	}
	b.results = make([]entry, len(b.Items))
	group, starting := errgroup.WithContext(ctx)
	group.SetLimit(b.Concurrency)
	for i := range b.Items {
		group.Go(func() error {
			select {
			case <-starting.Done():
				return nil
			default:
				return b.runItem(context.WithoutCancel(ctx), i)
			}
		})
	}
	return errors.Join(group.Wait(), b.write(), b.ledger.file.Close())
}

func (b *Batch) runItem(ctx context.Context, i int) error {
	item, request := b.Items[i], proto.CloneOf(b.Request)
	input, file, err := item.load()
	if err != nil {
		return b.finish(i, refused(err), false)
	}
	if file != nil {
		request.Files = map[string]string{b.Slot.Key: file.ID}
	} else {
		request.Input = exactjson.Overlay(input, request.GetInput())
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q", cmp.Or(request.GetName(), request.GetFlow().GetName()), item.identity, request.GetInput(), request.GetFiles()))
	result := entry{Key: hex.EncodeToString(key[:16]), Item: item.Name}
	b.mu.Lock()
	earlier := b.ledger.entries[result.Key]
	b.mu.Unlock()
	switch result.Attempt = earlier.Attempt; {
	case !runstate.Ended(earlier.state()):
	case earlier.state() == runsv1.State_STATE_SUCCEEDED || !b.RetryFailed:
		return b.finish(i, earlier, true)
	default:
		result.Attempt++
	}
	if file != nil {
		_, err = file.Store(ctx, toolsv1.NewFilesServiceClient(b.Services))
	}
	var run *runsv1.Run
	if err == nil {
		request.RequestId = fmt.Sprintf("batch-%s-%s-%d", b.ledger.id, result.Key, result.Attempt)
		run, err = agentv1.NewAgentServiceClient(b.Services).RunFlow(ctx, request)
	}
	switch code := status.Code(err); {
	case code == codes.AlreadyExists:
		return b.finish(i, refused(fmt.Errorf("it began under other settings or another version of the flow: %s", status.Convert(err).Message())), false)
	case code == codes.InvalidArgument && !isAboutFlow(err) || code == codes.ResourceExhausted:
		return b.finish(i, refused(err), false)
	case err != nil:
		return err
	}
	if result.Row, err = rowOf(run); err != nil {
		return err
	}
	return b.finish(i, result, false)
}

// isAboutFlow picks out the refusals that every item would get.
func isAboutFlow(err error) bool {
	return slices.ContainsFunc(problem.From(err), func(p *commonv1.Problem) bool {
		_, ofInput := problem.Path(p.GetField()).Within("input")
		return p.GetField() != "" && !ofInput
	})
}

// refused is the result of an item that started no run. It has no key, so it is tried again next time.
func refused(cause error) entry {
	row, _ := rowOf(&runsv1.Run{State: runsv1.State_STATE_FAILED, Error: runstate.Failure(runstate.InputError, "%s", status.Convert(cause).Message())})
	return entry{Row: row}
}

// rowOf is a Run with its steps' warnings in place of their outputs.
func rowOf(run *runsv1.Run) (jsontext.Value, error) {
	var warnings []string
	for _, warning := range runstate.Warnings(run) {
		warnings = append(warnings, exactjson.Quote(warning))
	}
	run.Steps, run.RequestId = "", ""
	whole, err := apijson.Marshal(run)
	row := new(exactjson.Object)
	for key, value := range exactjson.Members(string(whole)) {
		if slices.Contains([]string{"id", "state", "output", "error", "usage", "cost"}, key) || key == "pending" && value != "[]" {
			row.Add(key, value)
		}
	}
	return jsontext.Value(row.Add("warnings", exactjson.Array(warnings)).String()), err
}

func (b *Batch) finish(i int, result entry, kept bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.results[i] = result; !kept && result.Key != "" {
		if err := b.ledger.add(result); err != nil {
			return err
		}
	}
	b.Report(Result{
		Item: b.Items[i].Name, State: result.state(), Problem: problemOf(string(result.Row)), USD: gjson.GetBytes(result.Row, "cost.usd").Float(), Kept: kept,
	})
	if kept || time.Now().Before(b.nextWrite) {
		return nil
	}
	// Writing takes longer as the results grow, so it is done less often.
	began := time.Now()
	err := b.write()
	b.nextWrite = time.Now().Add(20 * time.Since(began))
	return err
}
