id: track-parcel
http: {listenPath: /track, method: GET, next: conditional.has_parcel}
conditionals:
  has_parcel:
    expression: '{{ notempty (param "parcel") "Parcel" }}'
    onTrue: action.route
    onFalse: response.bad
actions:
  route:
    type: lookup
    config: {integration: carrier, id: '{{ param "parcel" }}'}
    next: action.explain
    fail: action.explain
  explain:
    type: agent
    config:
      providerID: 2
      userPrompt: |-
        Stops:
        {{ range $i, $stop := .route.stops -}}
        {{ $i }} {{ .town }}{{ if $stop.late }} (late, parcel {{ param "parcel" }}){{ end }}
        {{ else }}None: {{ .error }}
        {{ end }}Answer as {{ "{{json}}" }}.
    next: response.found
responses:
  bad:
    code: 400
    responseObject: {fields: {why: {value: no parcel}}}
  found:
    code: 200
    template: '{"say": "{{ escape .explain }}", "towns": "{{ join (pluck .route.stops "town") ", " }}"}'
