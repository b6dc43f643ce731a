package e2e_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// browser is a headless Chromium on the console. An uncaught exception, or anything that the
// content security policy blocks, fails the test.
type browser struct {
	t    testing.TB
	ctx  context.Context
	home string
}

func openBrowser(t testing.TB, s *stack) *browser {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("AGENTSTEP_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		t.Skip("needs chromium on the PATH, or AGENTSTEP_TEST_CHROMIUM")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1366, 850),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	var faults syncBuffer
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator, chromedp.WithListener(func(event any) {
		if thrown, ok := event.(*runtime.EventExceptionThrown); ok {
			fmt.Fprintln(&faults, thrown.ExceptionDetails.Text, thrown.ExceptionDetails.Exception.Description)
		} else if logged, ok := event.(*log.EventEntryAdded); ok && logged.Entry.Source == log.EntrySourceSecurity {
			fmt.Fprintln(&faults, logged.Entry.Text)
		}
	}))
	t.Cleanup(func() {
		closeTab()
		release()
		require.Empty(t, faults.String())
	})
	return &browser{t, ctx, "http://" + s.by["agent"].http + "/"}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	return value
}

// open loads the console anew at a route, such as runs/ID.
func (b *browser) open(route string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(b.home+"#/"+route))
}

// with waits for a visible element that has a text, and gives what an expression makes of it, as e.
func with[T any](b *browser, selector, text, expression string) T {
	b.t.Helper()
	for deadline := time.Now().Add(patience / 2); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if found := evaluate[[]T](b, `Promise.all([...document.querySelectorAll(%s)].filter(e => e.checkVisibility() && e.textContent.includes(%s)).slice(0, 1).map(e => %s))`,
			quote(selector), quote(text), expression); len(found) > 0 {
			return found[0]
		}
	}
	b.t.Fatalf("no %s with %q on this page:\n%s", selector, text, evaluate[string](b, "document.body.innerText"))
	panic("unreachable")
}

// see waits for an element that has a text, and returns all its text.
func (b *browser) see(selector, text string) string {
	b.t.Helper()
	return with[string](b, selector, text, "e.textContent")
}

func (b *browser) click(selector, text string, options ...chromedp.MouseOption) {
	b.t.Helper()
	at := with[[]float64](b, selector, text, `(e.scrollIntoView({block: "nearest"}), (r => [r.x + r.width / 2, r.y + r.height / 2])(e.getBoundingClientRect()))`)
	b.do(chromedp.MouseClickXY(at[0], at[1], options...))
}

func labelled(label string) string {
	return ":is(input, textarea, select)[aria-label=" + quote(label) + "]"
}

// fill replaces the text of the control with a label, as pasting would.
func (b *browser) fill(label, text string) {
	b.t.Helper()
	require.True(b.t, with[bool](b, labelled(label), "", `(e.focus(), e.select(), document.execCommand("insertText", false, `+quote(text)+`))`))
}

func (b *browser) value(label string) string {
	b.t.Helper()
	return with[string](b, labelled(label), "", "e.value")
}

func (b *browser) press(keys string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...)))
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, "document.querySelectorAll(%s).length", quote(selector))
}

// holdRequests keeps back the page's requests whose path has a text, until they are released.
func (b *browser) holdRequests(text string) (release func()) {
	b.t.Helper()
	evaluate[bool](b, `((send, held) => Boolean(window.fetch = async (route, options) => (route.includes(%s) && await held, send(route, options))))(
		fetch, new Promise(go => window.release = go))`, quote(text))
	return func() { evaluate[bool](b, "!release()") }
}

// answerDialogs gives this answer to each confirm() until the console is opened anew.
func (b *browser) answerDialogs(yes bool) {
	b.t.Helper()
	evaluate[bool](b, "Boolean(window.confirm = (question) => (document.body.dataset.asked = question, %v))", yes)
}

// asked waits for a confirm(), and returns its question.
func (b *browser) asked() string {
	b.t.Helper()
	return with[string](b, "body[data-asked]", "", `[e.dataset.asked, delete e.dataset.asked][0]`)
}
