package openapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi3"

	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
)

// separators are by version 3's style and version 2's collectionFormat.
var separators = map[string]string{"spaceDelimited": " ", "pipeDelimited": "|", "csv": ",", "ssv": " ", "tsv": "\t", "pipes": "|"}

func styleOf(name string, explode *bool) httpcall.Style {
	switch {
	case name == "deepObject":
		return httpcall.Style{Brackets: true}
	case explode == nil && separators[name] == "", explode != nil && *explode:
		return httpcall.Style{Spread: true}
	}
	return httpcall.Style{Separator: cmp.Or(separators[name], ",")}
}

// describe returns a parameter's schema, and how its value is written.
func describe(p *openapi3.Parameter) (*openapi3.SchemaRef, httpcall.Style) {
	for contentType, media := range p.Content { // it has at most one
		return media.Schema, httpcall.Style{JSON: strings.Contains(contentType, "json")}
	}
	style := styleOf(p.Style, p.Explode)
	if format, ok := p.Extensions[collectionFormat].(string); ok {
		style = styleOf(format, nil)
	}
	if p.In != "query" {
		style = httpcall.Style{Separator: cmp.Or(style.Separator, ",")}
	}
	return p.Schema, style
}

func formStyles(media *openapi3.MediaType) map[string]httpcall.Style {
	styles := map[string]httpcall.Style{}
	for name, property := range valueOf(media.Schema).Properties {
		if format, ok := valueOf(property).Extensions[collectionFormat].(string); ok {
			styles[name] = styleOf(format, nil)
		}
	}
	for name, encoding := range media.Encoding {
		if encoding.Style != "" || encoding.Explode != nil {
			styles[name] = styleOf(encoding.Style, encoding.Explode)
		} else {
			styles[name] = httpcall.Style{JSON: strings.Contains(encoding.ContentType, "json")}
		}
	}
	return styles
}

const collectionFormat = "x-agentstep-collection-format"

// keepCollectionFormats copies them to an extension, since the conversion to version 3 drops most.
func keepCollectionFormats(api *openapi2.T) {
	parameters := slices.Collect(maps.Values(api.Parameters))
	for _, path := range api.Paths {
		if path == nil {
			continue
		}
		parameters = append(parameters, path.Parameters...)
		for _, operation := range path.Operations() {
			parameters = append(parameters, operation.Parameters...)
		}
	}
	for _, p := range parameters {
		if p != nil && p.Type.Is("array") {
			p.Extensions = map[string]any{collectionFormat: cmp.Or(p.CollectionFormat, "csv")}
		}
	}
}
