package e2e_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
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
	each(t, func(t *testing.T, w *world) {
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
