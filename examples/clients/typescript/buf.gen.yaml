version: v2
clean: true
inputs:
  - directory: ../../../proto
plugins:
  - local: protoc-gen-es
    out: gen
    include_imports: true
    opt: [target=ts, import_extension=js]
