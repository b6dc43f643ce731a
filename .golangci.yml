version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, gosec, nilerr, noctx, nolintlint, revive, sqlclosecheck, testifylint, unconvert, unparam]
  settings:
    testifylint:
      # Tests compare JSON as text on purpose: JSONEq would round its numbers and ignore key order.
      disable: [encoded-compare, go-require, require-error]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests run the binary that they build and serve what they are sent.
      - {path: _test\.go, linters: [gosec]}
formatters:
  enable: [gofmt]
