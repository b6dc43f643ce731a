// Package pdftext reads a PDF's text layer with PDFium, compiled to WebAssembly: a hostile
// file meets a sandbox with no files, no network, and limits on memory and time.
package pdftext

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/enums"
	pdfiumerrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/structs"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/work"
)

const (
	memoryPages = 512 << 20 >> 16
	mostPages   = 2000
	// A page that is a picture and fewer words than this is a scan with a stamp or a footer.
	mostStampWords = 25
	timeout        = time.Minute
)

// Reader compiles PDFium when it is first needed.
type Reader struct{ pool func() (pdfium.Pool, error) }

// NewReader keeps the compiled code in a folder, which spares later processes some seconds.
func NewReader(cacheDir string) *Reader {
	return &Reader{sync.OnceValues(func() (pdfium.Pool, error) {
		cache, err := wazero.NewCompilationCacheWithDir(cacheDir)
		if err != nil {
			return nil, err
		}
		return webassembly.Init(webassembly.Config{
			Context:  experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0)),
			MaxTotal: min(runtime.GOMAXPROCS(0), 4),
			// Left unset, these would be the whole file system and the process's own streams.
			FSConfig: wazero.NewFSConfig(), Stdout: io.Discard, Stderr: io.Discard,
			RuntimeConfig: wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling).
				WithCompilationCache(cache).WithMemoryLimitPages(memoryPages).WithCloseOnContextDone(true),
		})
	})}
}

// Text is a text layer.
type Text struct {
	Text string
	// WithImages lists the pages, from 1, that also hold an image.
	WithImages []int
}

// UnreadableError says why a PDF has no text layer that can stand for it.
type UnreadableError struct{ error }

// Read returns the text of every page, with what is typed in its forms.
func (r *Reader) Read(ctx context.Context, content []byte) (Text, error) {
	pool, err := work.Await(ctx, r.pool)
	if err != nil {
		return Text{}, err
	}
	instance, err := pool.GetInstanceWithContext(ctx)
	if err != nil {
		return Text{}, err
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	text, err := work.Await(limited, func() (Text, error) { return (&document{Pdfium: instance}).read(content) })
	if limited.Err() != nil {
		_ = instance.Kill()
		return Text{}, cmp.Or[error](ctx.Err(), UnreadableError{fmt.Errorf("reading it takes longer than the limit of %v", timeout)})
	}
	if _ = instance.Close(); err != nil { // it is discarded either way
		return Text{}, UnreadableError{err}
	}
	return text, nil
}

type document struct {
	pdfium.Pdfium
	handle references.FPDF_DOCUMENT
	form   references.FPDF_FORMHANDLE
}

// noScreen is the least that PDFium needs to lay a form out.
var noScreen = structs.FPDF_FORMFILLINFO{
	FFI_Invalidate:         func(references.FPDF_PAGE, float64, float64, float64, float64) {},
	FFI_SetCursor:          func(enums.FXCT) {},
	FFI_SetTimer:           func(int, func(int)) int { return 0 },
	FFI_KillTimer:          func(int) {},
	FFI_GetLocalTime:       func() structs.FPDF_SYSTEMTIME { return structs.FPDF_SYSTEMTIME{} },
	FFI_GetPage:            func(references.FPDF_DOCUMENT, int) *references.FPDF_PAGE { return nil },
	FFI_GetRotation:        func(references.FPDF_PAGE) enums.FPDF_PAGE_ROTATION { return 0 },
	FFI_ExecuteNamedAction: func(string) {},
}

var errDamaged = errors.New("it is damaged, or too complex to read")

func (d *document) read(content []byte) (Text, error) {
	opened, err := d.OpenDocument(&requests.OpenDocument{File: &content})
	if errors.Is(err, pdfiumerrors.ErrPassword) {
		return Text{}, errors.New("it needs a password")
	} else if err != nil {
		return Text{}, errDamaged
	}
	form, err := d.FPDFDOC_InitFormFillEnvironment(&requests.FPDFDOC_InitFormFillEnvironment{Document: opened.Document, FormFillInfo: noScreen})
	if err != nil {
		return Text{}, errDamaged
	}
	d.handle, d.form = opened.Document, form.FormHandle
	count, err := d.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: d.handle})
	if err != nil {
		return Text{}, errDamaged
	} else if count.PageCount > mostPages {
		return Text{}, fmt.Errorf("it has %d pages; the limit is %d", count.PageCount, mostPages)
	}
	var result Text
	var all strings.Builder
	for i := range count.PageCount {
		p, err := d.page(i)
		switch {
		case err != nil:
			return Text{}, errDamaged
		case p.text == "" && p.drawn, p.covered && len(strings.Fields(p.text)) < mostStampWords:
			return Text{}, fmt.Errorf("its page %d has no text layer, as in a scan", i+1)
		case all.Len()+len(p.text) > limits.Value:
			return Text{}, fmt.Errorf("its text is larger than the limit of %d MiB", limits.Value>>20)
		case p.images:
			result.WithImages = append(result.WithImages, i+1)
		}
		if p.text != "" && count.PageCount > 1 {
			fmt.Fprintf(&all, "\n\n[Page %d]\n", i+1)
		}
		all.WriteString(p.text)
	}
	if result.Text = strings.TrimLeft(all.String(), "\n"); result.Text == "" {
		return Text{}, errors.New("it has no text")
	}
	return result, nil
}
