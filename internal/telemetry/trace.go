// Package telemetry is the traces and metrics of a process. Neither ever holds a prompt, an
// answer, a tool's arguments or an error's message, any of which may quote a user's data.
package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

var (
	tracer    = otel.Tracer("agentstep")
	exporting atomic.Bool
	// Baggage is left out, since it would reach vendors.
	propagator = propagation.NewCompositeTextMapPropagator(b3.New(b3.WithInjectEncoding(b3.B3MultipleHeader)), propagation.TraceContext{})
)

// Export sends spans by OTLP, as the standard OTEL_ variables say, until stop is called.
func Export(ctx context.Context, service string, overGRPC bool, log *slog.Logger) (stop func(), err error) {
	var exporter sdktrace.SpanExporter
	if overGRPC {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
	}
	described, describeErr := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service)), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err := cmp.Or(err, describeErr); err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(described))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot export spans", "error", err) }))
	otel.SetTracerProvider(provider)
	exporting.Store(true)
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// Span is a stretch of work. The zero one, which Start gives where nothing is exported, costs nothing.
type Span struct{ span trace.Span }

// Start begins a span named by an operation and its subject.
func Start(ctx context.Context, kind trace.SpanKind, operation, subject string) (context.Context, Span) {
	if !exporting.Load() {
		return ctx, Span{}
	}
	ctx, span := tracer.Start(ctx, strings.TrimSpace(operation+" "+subject), trace.WithSpanKind(kind)) //nolint:spancheck // End ends it
	return ctx, Span{span}
}

// Text sets an attribute, unless its value is empty.
func (s Span) Text(key, value string) Span {
	if s.span != nil && value != "" {
		s.span.SetAttributes(attribute.String(key, value))
	}
	return s
}

// Count sets an attribute.
func (s Span) Count(key string, value int32) Span {
	if s.span != nil {
		s.span.SetAttributes(attribute.Int(key, int(value)))
	}
	return s
}

// End ends the span. reason is the kind of its failure, or empty.
func (s Span) End(reason string) {
	if s.span == nil {
		return
	}
	if s.Text("error.type", reason); reason != "" {
		s.span.SetStatus(otelcodes.Error, reason)
	}
	s.span.End()
}

// Traced reports whether a context is part of a trace.
func Traced(ctx context.Context) bool { return trace.SpanContextFromContext(ctx).IsValid() }

// TraceID is empty outside a trace.
func TraceID(ctx context.Context) string {
	if !Traced(ctx) {
		return ""
	}
	return trace.SpanContextFromContext(ctx).TraceID().String()
}

// Inherit makes a context part of another's trace.
func Inherit(ctx, from context.Context) context.Context {
	if !Traced(from) {
		return ctx
	}
	return trace.ContextWithSpanContext(ctx, trace.SpanContextFromContext(from))
}

// Headers returns those that pass a context's trace on, or nil.
func Headers(ctx context.Context) map[string]string {
	if !Traced(ctx) {
		return nil
	}
	headers := propagation.MapCarrier{}
	propagator.Inject(ctx, headers)
	return headers
}

// getter is a carrier that is only read.
type getter struct {
	propagation.TextMapCarrier
	get func(string) string
}

func (g getter) Get(name string) string { return g.get(name) }

// Join makes a context part of the trace that some headers name, if any.
func Join(ctx context.Context, header func(name string) string) context.Context {
	return propagator.Extract(ctx, getter{get: header})
}

// Transport passes on the trace of each request's context.
type Transport struct{ *http.Transport }

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if Traced(request.Context()) {
		request = request.Clone(request.Context())
		AddHeaders(request)
	}
	return t.Transport.RoundTrip(request)
}

// AddHeaders passes on the trace of a request's context.
func AddHeaders(request *http.Request) {
	for name, value := range Headers(request.Context()) {
		request.Header.Set(name, value)
	}
}
