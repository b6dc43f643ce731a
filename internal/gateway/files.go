package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/status"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/plaintext"
	"github.com/agentstep/agentstep/internal/problem"
)

// largestForm bounds a multipart request: one file at the limit, and the rest of a request.
const largestForm = limits.File + limits.Value

// jsonFields are keys of a request, even where a form gives them as files.
var jsonFields = []string{"input", "step", "steps", "flow"}

type fileRoutes struct{ files toolsv1.FilesServiceClient }

func isForm(r *http.Request) bool {
	return strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "multipart/form-data")
}

// upload takes a file's bytes, or a form with one file.
func (f fileRoutes) upload(w http.ResponseWriter, r *http.Request) {
	var file *toolsv1.File
	var err error
	if isForm(r) {
		err = f.eachPart(r, func(name string, _ []byte, stored *toolsv1.File) error {
			if stored != nil && file != nil {
				return problem.At(problem.Path(name), "the form has a second file; send one at a time")
			}
			file = cmp.Or(stored, file)
			return nil
		})
		if err == nil && file == nil {
			err = problem.At("", "the form has no file")
		}
	} else {
		_, disposition, _ := mime.ParseMediaType(r.Header.Get("Content-Disposition"))
		file, err = f.store(r, cmp.Or(r.URL.Query().Get("name"), disposition["filename"]), r.Header.Get("Content-Type"), r.Body)
	}
	var body []byte
	if err == nil {
		body, err = apijson.Marshal(file)
	}
	if err != nil {
		refuse(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, body)
}

func (f fileRoutes) store(r *http.Request, name, mimeType string, from io.Reader) (*toolsv1.File, error) {
	return fileref.Upload(r.Context(), f.files, strings.ToValidUTF8(name, "\uFFFD"), strings.ToValidUTF8(mimeType, ""), from)
}

// eachPart stores each file of a form, and reads each other field.
func (f fileRoutes) eachPart(r *http.Request, visit func(name string, text []byte, stored *toolsv1.File) error) error {
	form, err := r.MultipartReader()
	for count := 0; err == nil; count++ {
		var part *multipart.Part
		if part, err = form.NextPart(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a form that was cut short
			return nil
		} else if err != nil {
			return err
		}
		var text []byte
		var stored *toolsv1.File
		switch {
		case count == 100:
			err = errors.New("a form has at most 100 fields")
		case part.FileName() != "" && (r.URL.Path == "/v1/files" || !slices.Contains(jsonFields, part.FormName())):
			stored, err = f.store(r, part.FileName(), part.Header.Get("Content-Type"), part)
		default:
			text, err = plaintext.Read(part)
		}
		if err == nil {
			err = visit(part.FormName(), text, stored)
		}
	}
	return err
}

// withForms lets a run's request be a form. Its files become the request's files, and its
// other fields the request's keys.
func (f fileRoutes) withForms(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isForm(r) || !strings.HasSuffix(r.URL.Path, ":run") && !strings.HasSuffix(r.URL.Path, ":start") {
			next.ServeHTTP(w, r)
			return
		}
		limitBody(largestForm, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var request, files exactjson.Object
			err := f.eachPart(r, func(name string, text []byte, stored *toolsv1.File) error {
				if stored != nil && exactjson.Member(files.String(), name) != "" {
					return problem.At(problem.Path("").Key(name), "a field takes one file; store several with POST /v1/files, and put their ids in a list in input")
				} else if stored != nil {
					files.AddText(name, stored.GetId())
				} else if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
					request.AddText(name, string(text))
				} else if value, err := exactjson.Clean(text); err == nil {
					request.Add(name, value)
				} else {
					return problem.At(problem.Path("").Key(name), "%v", err)
				}
				return nil
			})
			if err != nil {
				refuse(w, r, err)
				return
			}
			body := request.Add("files", files.String()).String()
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
			next.ServeHTTP(w, r)
		})).ServeHTTP(w, r)
	})
}

// refuse reports an error of a body that may not have been read to its end.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	drain(r)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = errTooLarge(tooLarge.Limit)
	} else if _, explained := status.FromError(err); !explained {
		err = problem.At("", "the body cannot be read: %v", err)
	}
	writeError(w, 0, err)
}

// download serves a signed link. A browser saves the file, and runs nothing in it.
func (f fileRoutes) download(w http.ResponseWriter, r *http.Request) {
	begun := false
	request := &toolsv1.DownloadFileRequest{By: &toolsv1.DownloadFileRequest_Link{Link: strings.ToValidUTF8(r.URL.RequestURI(), "")}}
	err := fileref.Download(r.Context(), f.files, request, func(file *toolsv1.File) io.Writer {
		begun = true
		w.Header().Set("Content-Type", file.GetMimeType())
		w.Header().Set("Content-Length", strconv.Itoa(int(file.GetSize())))
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": file.GetName()}))
		w.Header().Set("Content-Security-Policy", "sandbox")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		return w
	})
	// Once begun, a body shorter than its Content-Length tells the client.
	if err != nil && !begun {
		writeError(w, 0, err)
	}
}
