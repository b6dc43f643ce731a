// Command demo starts a small vendor API and checks an invoice against it. Run it from
// the repository's root, with `make demo`.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
)

func main() {
	if err := demo(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demo(ctx context.Context) error {
	provider, notice := chooseProvider()
	fmt.Println(notice)
	token := rand.Text()
	api := httptest.NewServer(vendorAPI(token))
	defer api.Close()

	build := exec.CommandContext(ctx, "go", "build", "-o", "bin/agentstep", "./cmd/agentstep")
	run := exec.CommandContext(ctx, "bin/agentstep", "run", "check-invoice",
		"--config", "examples/invoice/agentstep.yaml", "--input", "@examples/invoice/invoice.json")
	run.Env = append(os.Environ(), "PROVIDER="+provider, "ERP_URL="+api.URL, "ERP_TOKEN="+token)
	for _, command := range []*exec.Cmd{build, run} {
		fmt.Println("\n$", strings.Join(command.Args, " "))
		command.Stdout, command.Stderr = os.Stdout, os.Stderr
		if err := command.Run(); err != nil {
			return err
		}
	}
	id, err := latestRun(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\nEvery round is stored. Print them with: bin/agentstep runs show %s --full\n", id)
	fmt.Printf("Or start bin/agentstep serve, and open the run in the console:\n  http://127.0.0.1:8080/#/runs/%s\n", id)
	return nil
}

func latestRun(ctx context.Context) (string, error) {
	listed, err := exec.CommandContext(ctx, "bin/agentstep", "runs", "list", "--json").Output()
	if err != nil {
		return "", err
	}
	var page struct{ Runs []struct{ ID string } }
	if err := json.Unmarshal(listed, &page); err != nil || len(page.Runs) == 0 {
		return "", cmp.Or(err, errors.New("the run is not in the list"))
	}
	return page.Runs[0].ID, nil
}

func chooseProvider() (name, notice string) {
	switch {
	case os.Getenv("ANTHROPIC_API_KEY") != "":
		return "claude", "Using a real model at Anthropic, since ANTHROPIC_API_KEY is set."
	case os.Getenv("OPENAI_BASE_URL") != "":
		return "compatible", "Using the real model at OPENAI_BASE_URL. Set OPENAI_MODEL if that server needs a model's name."
	case os.Getenv("OPENAI_API_KEY") != "":
		return "gpt", "Using a real model at OpenAI, since OPENAI_API_KEY is set."
	default:
		return "scripted", "Using the scripted provider, not a model. For a real one, set ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENAI_BASE_URL."
	}
}

func vendorAPI(token string) http.Handler {
	var notes atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("GET /vendors", func(w http.ResponseWriter, r *http.Request) {
		var found string
		if strings.Contains(strings.ToLower(r.URL.Query().Get("name")), "harbour") {
			found = `{"id":9007199254740993,"name":"Harbourline Packaging Ltd","bankAccount":"GB00 EXMP 0000 0011 2233 44"}`
		}
		_, _ = io.WriteString(w, `{"vendors":[`+found+`]}`)
	})
	mux.HandleFunc("GET /orders/PO-7731", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"number":"PO-7731","vendorId":9007199254740993,"total":1245.60,"currency":"GBP"}`)
	})
	mux.HandleFunc("POST /invoices/{number}/notes", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"id":%d}`, notes.Add(1))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, r)
	})
}
