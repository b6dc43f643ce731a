// Command go reads an invoice with an agent step, then pays it through a flow that needs an approval.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// payment uses json.Number, since decoding into any would round a 19-digit id.
type payment struct {
	InvoiceID json.Number `json:"invoiceId"`
	Total     string      `json:"total"`
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: go run . INVOICE_ID TEXT")
	}
	ctx := context.Background()
	if token := os.Getenv("AGENTSTEP_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	server := cmp.Or(os.Getenv("AGENTSTEP_SERVER"), "127.0.0.1:9090")
	conn := must(grpc.NewClient(server, grpc.WithTransportCredentials(insecure.NewCredentials())))
	agent, runs := agentv1.NewAgentServiceClient(conn), runsv1.NewRunsServiceClient(conn)

	run := must(agent.RunAgent(ctx, &agentv1.RunAgentRequest{
		Input: string(must(json.Marshal(map[string]string{"text": os.Args[2]}))),
		Step: &agentv1.AgentStep{
			Prompt:       "What is the total of this invoice?\n{{input.text}}",
			OutputSchema: `[{"name": "total", "type": "number"}]`,
		},
	}))
	total := must(output[struct{ Structured struct{ Total json.Number } }](run)).Structured.Total
	fmt.Println("total", total)

	input := must(json.Marshal(payment{json.Number(os.Args[1]), total.String()}))
	id := must(agent.StartFlow(ctx, &agentv1.RunFlowRequest{Name: "pay-invoice", Input: string(input)})).GetId()
	events := must(runs.WatchRun(ctx, &runsv1.WatchRunRequest{Id: id}))
	for event, err := events.Recv(); !errors.Is(err, io.EOF); event, err = events.Recv() {
		message := must(event, err).ProtoReflect()
		if kind := message.WhichOneof(message.Descriptor().Oneofs().ByName("kind")); kind != nil {
			fmt.Println("event", kind.Name())
		}
		for _, pending := range event.GetRunWaiting().GetPending() {
			fmt.Println("approving", pending.GetMessage())
			must(agent.ResumeRun(ctx, &agentv1.ResumeRunRequest{Id: id, PendingId: pending.GetId(), Decision: runsv1.Decision_DECISION_APPROVE}))
		}
	}

	run = must(runs.GetRun(ctx, &runsv1.GetRunRequest{Id: id}))
	fmt.Println("paid", must(output[payment](run)).InvoiceID)
}

func output[Shape any](run *runsv1.Run) (shape Shape, err error) {
	// A run that failed is an answer, not a gRPC error.
	if run.GetState() != runsv1.State_STATE_SUCCEEDED {
		return shape, fmt.Errorf("%s: %s %s", run.GetState(), run.GetError().GetReason(), run.GetError().GetMessage())
	}
	err = json.Unmarshal([]byte(run.GetOutput()), &shape)
	return shape, err
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
