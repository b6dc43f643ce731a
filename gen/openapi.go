// Package gen holds what `make generate` writes from proto/. Only this file is written by hand.
package gen

import "embed"

// OpenAPI describes the REST API.
//
//go:embed openapi.swagger.json
var OpenAPI []byte

// Schemas holds flow.schema.json and config.schema.json, for editors.
//
//go:embed *.schema.json
var Schemas embed.FS
