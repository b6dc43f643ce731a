package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// marshaler puts apijson in place of the gateway's own, which drops unknown fields.
type marshaler struct{}

func (marshaler) ContentType(any) string { return "application/json" }

func (marshaler) Marshal(value any) ([]byte, error) {
	message, ok := value.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is not a message", value)
	}
	return apijson.Marshal(message)
}

func (marshaler) Unmarshal(data []byte, value any) error {
	message, ok := value.(proto.Message)
	if !ok {
		return fmt.Errorf("%T is not a message", value)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	return apijson.Unmarshal(data, message)
}

func (m marshaler) NewDecoder(body io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(value any) error {
		data, err := io.ReadAll(body)
		if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return errors.New(status.Convert(errTooLarge(tooLarge.Limit)).Message())
		} else if err != nil {
			return err
		}
		return m.Unmarshal(data, value)
	})
}

func (m marshaler) NewEncoder(to io.Writer) runtime.Encoder {
	return runtime.EncoderFunc(func(value any) error {
		data, err := m.Marshal(value)
		if err == nil {
			_, err = to.Write(data)
		}
		return err
	})
}

// queryParser reads a query by the same rules as a body.
type queryParser struct{}

// The gateway keeps its query parser in a global.
var installQueryParser = sync.OnceFunc(func() { runtime.NewServeMux(runtime.SetQueryParameterParser(queryParser{})) })

func (queryParser) Parse(message proto.Message, query url.Values, inPath *utilities.DoubleArray) error {
	var object exactjson.Object
	entries := map[string]*exactjson.Object{}
	for key, values := range query {
		if inPath.HasCommonPrefix([]string{key}) {
			return fmt.Errorf("%s belongs in the path", key)
		}
		for _, value := range values {
			if name, entry, ofMap := strings.Cut(key, "["); ofMap {
				entries[name] = cmp.Or(entries[name], &exactjson.Object{}).AddText(strings.TrimSuffix(entry, "]"), value)
			} else if value != "" {
				object.AddText(key, value)
			}
		}
	}
	for name, members := range entries {
		object.Add(name, members.String())
	}
	return apijson.Unmarshal([]byte(object.String()), message)
}
