// Package batch runs a flow once for each of many inputs. However often it is stopped and
// started, an item that has not changed is run once.
package batch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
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
	// Request is what every item's request starts from, and Flow what it names.
	Request *agentv1.RunFlowRequest
	Flow    *agentv1.Flow
	// Source is a folder or a JSON Lines file. Out is a .csv file, or else JSON Lines.
	Source, Out string
	// Slot counts only when the batch first begins.
	Slot        Slot
	Concurrency int
	RetryFailed bool
	// Final has the reasons for which RetryFailed leaves an item as it is.
	Final []string
	// Items, if there are any, are run in place of the source's.
	Items []Item

	items    []Item
	flowHash string

	mu        sync.Mutex
	ledger    *ledger
	results   []entry // by item
	report    func(Result)
	nextWrite time.Time
	// The latest failure that is not an item's own, and how many in a row have been the same.
	outage  string
	repeats int
}

// Result is how one item went.
type Result struct {
	Item, Run, Reason string
	Index             int
	State             runsv1.State
	Problem           string
	USD               float64
	Warned            bool
	// Kept says that the result is from an earlier start, and Stale that the flow has changed since.
	Kept, Stale bool
}

// Prepare reads the items and any progress, and returns how many items there are.
func (b *Batch) Prepare(ctx context.Context) (count int, err error) {
	if b.ledger, err = readLedger(b.Out); err != nil {
		return 0, err
	}
	out, _ := filepath.Abs(b.Out)
	source, _ := filepath.Abs(b.Source)
	if source, err = filepath.Rel(filepath.Dir(out), source); err != nil {
		return 0, err
	}
	wanted := header{Flow: b.Flow.GetName(), Source: strings.ToValidUTF8(source, ""), Input: digest(exactjson.Identity(b.Request.GetInput())), Slot: b.Slot}
	var id string
	if b.ledger != nil && b.ledger.lastRun == "" { // it has no result to keep, but may have begun a run
		id, b.ledger = b.ledger.ID, nil
	}
	if b.ledger != nil {
		if err := b.checkSame(ctx, wanted); err != nil {
			return 0, err
		}
		b.Slot = b.ledger.Slot
	}
	if b.items, err = b.readItems(); err == nil && b.ledger == nil {
		wanted.ID = cmp.Or(id, uuid.NewString())
		b.ledger, err = createLedger(b.Out, wanted)
	}
	flow := proto.CloneOf(b.Flow)
	flow.Version, flow.CreateTime = 0, nil
	identity, _ := apijson.Identity(flow) // it was read from JSON or from a server
	b.flowHash, b.results = digest(identity), make([]entry, len(b.items))
	return len(b.items), err
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// checkSame refuses to mix one batch's results with another's, or to repeat runs that it cannot find.
func (b *Batch) checkSame(ctx context.Context, wanted header) error {
	var other string
	switch l := b.ledger; {
	case l.Flow != wanted.Flow:
		other = fmt.Sprintf("by the flow %q", l.Flow)
	case l.Source != wanted.Source:
		other = "from " + filepath.Join(filepath.Dir(b.Out), l.Source)
	case l.Input != wanted.Input:
		other = "with another --input"
	default:
		_, err := runsv1.NewRunsServiceClient(b.Services).GetRun(ctx, &runsv1.GetRunRequest{Id: l.lastRun})
		if status.Code(err) != codes.NotFound {
			return err
		}
		other = "on another data folder or server"
	}
	return fmt.Errorf("%s was made %s; name another --out", b.Out, other)
}

// mostRepeats is how many items may fail alike, through no fault of their own, before the rest are left.
const mostRepeats = 5

// Run tells report of each item as it ends, and returns how many earlier results are of items
// that are gone. If the context ends, it starts no more and waits for those under way.
func (b *Batch) Run(ctx context.Context, report func(Result)) (gone int, err error) {
	if b.ledger.file, err = os.OpenFile(filepath.Clean(b.Out+ledgerSuffix), os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
		return 0, err
	}
	b.report = report
	var open []int
	for i, item := range b.items {
		earlier := b.ledger.entries[item.key]
		if b.results[i] = earlier; item.err == nil && runstate.Ended(earlier.state()) && (earlier.state() == runsv1.State_STATE_SUCCEEDED || !b.RetryFailed || slices.Contains(b.Final, earlier.get("error.reason"))) {
			b.tell(i, true)
		} else {
			open = append(open, i)
		}
	}
	group, starting := errgroup.WithContext(ctx)
	group.SetLimit(b.Concurrency)
	for _, i := range open {
		group.Go(func() error {
			select {
			case <-starting.Done():
				return nil
			default:
				return b.runItem(context.WithoutCancel(ctx), i)
			}
		})
	}
	err = group.Wait()
	gone, writeErr := b.write()
	return gone, errors.Join(err, writeErr, b.ledger.file.Close())
}

func (b *Batch) runItem(ctx context.Context, i int) error {
	item, runs := b.items[i], runsv1.NewRunsServiceClient(b.Services)
	b.mu.Lock()
	result := entry{Key: item.key, Item: item.Name, Attempt: b.results[i].Attempt, Flow: b.flowHash}
	if runstate.Ended(b.results[i].state()) {
		result.Attempt++
	}
	b.mu.Unlock()
	if item.err != nil {
		return b.record(i, refused(item.err))
	}
	run, err := b.start(ctx, item, result.Attempt)
	switch code := status.Code(err); {
	case code == codes.AlreadyExists: // it began under other settings, and goes on under those
		result.Flow = ""
		run, err = runs.GetRun(ctx, &runsv1.GetRunRequest{Id: problem.RunOf(err)})
		if err == nil && !runstate.Settled(run.GetState()) {
			run.Error = runstate.Failure("UNFINISHED", "it began under other settings; 'agentstep serve' finishes it")
		}
	case code == codes.InvalidArgument && !isAboutFlow(err) || code == codes.ResourceExhausted:
		return b.record(i, refused(err))
	case err == nil && !runstate.Settled(run.GetState()):
		result.Row = rowOf(run)
		b.mu.Lock()
		err = b.ledger.add(result)
		if b.mu.Unlock(); err == nil {
			run, err = runs.WaitRun(ctx, &runsv1.WaitRunRequest{Id: run.GetId()})
		}
	}
	if err != nil {
		return err
	}
	result.Row = rowOf(run)
	return b.record(i, result)
}

func (b *Batch) start(ctx context.Context, item Item, attempt int) (*runsv1.Run, error) {
	request := proto.CloneOf(b.Request)
	request.RequestId = fmt.Sprintf("batch-%s-%s-%d", b.ledger.ID, item.key, attempt)
	if item.file == nil {
		request.Input = exactjson.Overlay(item.input, request.GetInput())
	} else if _, err := item.file.Store(ctx, toolsv1.NewFilesServiceClient(b.Services)); err != nil {
		return nil, err
	} else {
		request.Files = map[string]string{b.Slot.Key: item.file.ID}
	}
	return agentv1.NewAgentServiceClient(b.Services).StartFlow(ctx, request)
}

// isAboutFlow picks out the refusals that every item would get.
func isAboutFlow(err error) bool {
	return slices.ContainsFunc(problem.From(err), func(p *commonv1.Problem) bool {
		_, ofInput := problem.Path(p.GetField()).Within("input")
		return p.GetField() != "" && !ofInput
	})
}

func (b *Batch) tell(i int, kept bool) Result {
	result := b.results[i]
	told := Result{
		Index: i, Run: result.get("id"), Reason: result.get("error.reason"),
		Item: b.items[i].Name, State: result.state(), Problem: problemOf(string(result.Row)), USD: gjson.GetBytes(result.Row, "cost.usd").Float(),
		Warned: result.get("warnings.0") != "", Kept: kept, Stale: kept && result.Flow != b.flowHash,
	}
	b.report(told)
	return told
}

func (b *Batch) record(i int, result entry) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.results[i] = result; result.Key != "" {
		if err := b.ledger.add(result); err != nil {
			return err
		}
	}
	if told := b.tell(i, false); told.Problem != b.outage {
		b.outage, b.repeats = told.Problem, 0
	}
	if reason := result.get("error.reason"); reason == runstate.ProviderError || reason == runstate.ConnectionNotFound {
		if b.repeats++; b.repeats == mostRepeats && b.repeats < len(b.items) {
			return fmt.Errorf("stopped, since %d items in a row failed with %s\nput that right, then repeat the command with --retry-failed", mostRepeats, b.outage)
		}
	}
	// Writing takes longer as the results grow, so it is done less often.
	began := time.Now()
	if began.Before(b.nextWrite) {
		return nil
	}
	_, err := b.write()
	b.nextWrite = time.Now().Add(20 * time.Since(began))
	return err
}
