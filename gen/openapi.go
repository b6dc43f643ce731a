// Package gen holds what `make generate` writes from proto/. Only this file is written by hand.
package gen

import _ "embed"

// OpenAPI describes the REST API.
//
//go:embed openapi.swagger.json
var OpenAPI []byte
