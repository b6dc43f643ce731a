package e2e_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const openAPI3 = `openapi: 3.0.3
info: {title: Bills, version: 1}
servers: [{url: "https://ignored.example"}]
paths:
  /bills/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: bills/get
      parameters:
        - {name: tag, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: X-Key, in: header, required: true, schema: {type: string}}
    put:
      operationId: save
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Bill"}}}}
  /scans:
    post:
      operationId: upload
      requestBody: {content: {multipart/form-data: {schema: {type: object}}}}
components:
  schemas:
    Bill:
      type: object
      required: [total]
      properties: {id: {type: integer}, total: {type: number}, replaces: {$ref: "#/components/schemas/Bill"}}
`

const openAPI2 = `swagger: "2.0"
paths:
  /bills:
    post:
      consumes: [application/x-www-form-urlencoded]
      parameters: [{name: memo, in: formData, type: string, required: true}]
`

func TestOperationsBecomeTools(t *testing.T) {
	eachUnreplicated(t, func(t *testing.T, w *world) {
		w.api.HandleFunc("/", answers(`{"ok":true}`))
		w.api.HandleFunc("/spec", answers(openAPI2))
		connect := func(document string) string {
			return w.fill(`{"name":"@","service":"@","default":true,"baseUrl":%q,"headers":{"X-Key":"SECRET-key"},"openapi":%s}`, w.url, quote(document))
		}
		w.ok(http.MethodPost, "/v1/connections", connect(openAPI3))
		assert.Equal(t, `["bills_get","save"]`, w.toolNames(""))
		succeeded(t, w.run(allTools, calls("bills_get", `{"id":"a?b=c#d","tag":["x","y"],"X-Trace":"t1"}`),
			calls("save", `{"id":"7","id_2":9007199254740993,"total":1250.10}`),
			calls("bills_get", `{"id":"../admin"}`), calls("bills_get", `{"id":"1","X-Trace":"a\r\nX-Key: mine"}`),
			calls("bills_get", `{"id":"1","X-Key":"mine"}`), calls("save", `{"id":"7"}`), says("Done.")))
		sent := w.toolCalls()
		assert.Len(t, sent, 2)
		assert.Equal(t, "/bills/a%3Fb=c%23d?tag=x%2Cy t1 SECRET-key", sent[0].uri+" "+sent[0].header.Get("X-Trace")+" "+sent[0].header.Get("X-Key"))
		assert.Equal(t, `/bills/7 {"id":9007199254740993,"total":1250.10}`, sent[1].uri+" "+sent[1].body)
		for _, result := range w.results()[2:] {
			assert.Regexp(t, "^Error: ", result)
		}
		assert.NotContains(t, w.model.seen()[0].Get("tools").Raw, "X-Key")

		w.ok(http.MethodPost, "/v1/connections", connect(w.url+"/spec"))
		succeeded(t, w.call("@.post_bills", `{"memo":"a&b"}`))
		assert.Equal(t, "memo=a%26b", w.toolCalls()[3].body)

		outside := `{"openapi":"3.0.0","paths":{"/a":{"$ref":"` + w.url + `/spec"}}}`
		for document, want := range map[string]string{"title: x\n": "not an OpenAPI document", `{"openapi":"3.0.0","paths":{"/a":{"get":{"parameters":[null]}}}}`: "OpenAPI document", outside: "cannot be read"} {
			assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, "/v1/connections", connect(document)), want)
		}
		assert.Len(t, w.toolCalls(), 4)
	})
}

const styles3 = `openapi: 3.0.3
paths:
  /items/{ids}:
    get: {operationId: items, parameters: [{name: ids, in: path, required: true, schema: {type: array}}]}
  /search:
    post:
      operationId: search
      parameters:
        - {name: tenant, in: query}
        - {name: filter, in: query, schema: {type: object}}
        - {name: page, in: query, style: deepObject}
        - {name: where, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: X-Tenant, in: header}
        - {name: x-tenant, in: header}
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {properties: {MediaUrl: {}, plain: {}, lines: {}, tags: {}, raw: {}, spread: {}}}
            encoding: {lines: {style: deepObject, explode: true}, tags: {explode: false}, raw: {contentType: application/json}, spread: {style: form}}
`

const styles2 = `swagger: "2.0"
parameters:
  shared: {name: shared, in: formData, type: array, items: {type: string}, collectionFormat: pipes}
paths:
  /pets:
    parameters: [{name: tags, in: query, type: array, items: {type: string}}]
    post:
      operationId: pets
      consumes: [application/x-www-form-urlencoded]
      parameters:
        - {name: tabs, in: query, type: array, items: {type: string}, collectionFormat: tsv}
        - {name: many, in: formData, type: array, items: {type: string}, collectionFormat: multi}
        - {name: plain, in: formData, type: array, items: {type: string}}
        - $ref: "#/parameters/shared"
`

func TestArgumentsAreWrittenAsTheDocumentSaysAndOnce(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.api.HandleFunc("/", answers(`{}`))
		connect := func(document string) {
			w.post("/v1/connections", `{"name":"@","service":"@","default":true,"baseUrl":%q,"openapi":%s}`, w.url, quote(document))
		}
		sent := func(tool, args string) string {
			succeeded(t, w.call("@."+tool, args))
			all := w.toolCalls()
			text, err := url.QueryUnescape(all[len(all)-1].uri + " " + all[len(all)-1].body)
			require.NoError(t, err)
			return text
		}
		connect(styles3)
		for _, args := range []string{
			`{"tenant":"mine","filter":{"tenant":"other"}}`, `{"filter":{"Tenant":["other"]},"tenant":"mine"}`,
			`{"X-Tenant":"mine","x-tenant":"other"}`, `{"plain":"mine","spread":{"plain":"other"}}`,
		} {
			assert.Contains(t, failed(t, w.call("@.search", args), "TOOL_ERROR"), "cannot be set twice")
		}
		for _, ids := range []string{`[]`, `[".."]`} {
			assert.Contains(t, failed(t, w.call("@.items", `{"ids":`+ids+`}`), "TOOL_ERROR"), "URL path")
		}
		require.Empty(t, w.toolCalls())
		sent("items", `{"ids":["a,b",2]}`)
		assert.Equal(t, "/items/a%2Cb,2", w.toolCalls()[0].uri)
		assert.Equal(t, `/search?tenant=a&tenant=b&q=1&page[size]=2&page[after]=3&where={"a":1} `,
			sent("search", `{"tenant":["a","b"],"filter":{"q":1},"page":{"size":2,"after":3},"where":{"a":1}}`))
		assert.Equal(t, `/search MediaUrl=u&MediaUrl=v&plain={"a":1}&lines[0][sku]=x&tags=a,b&raw=[1]`,
			sent("search", `{"MediaUrl":["u","v"],"plain":{"a":1},"lines":[{"sku":"x"}],"tags":["a","b"],"raw":[1]}`))
		connect(styles2)
		assert.Equal(t, "/pets?tags=a,b&tabs=a\tb many=a&many=b&plain=a,b&shared=a|b",
			sent("pets", `{"tags":["a","b"],"tabs":["a","b"],"many":["a","b"],"plain":["a","b"],"shared":["a","b"]}`))
	})
}
