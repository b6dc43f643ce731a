version: v2
inputs:
  - directory: proto
plugins:
  - local: .tools/protoc-gen-go
    out: gen
    opt: paths=source_relative
  - local: .tools/protoc-gen-go-grpc
    out: gen
    opt: paths=source_relative
  - local: .tools/protoc-gen-grpc-gateway
    out: gen
    opt: paths=source_relative
  - local: .tools/protoc-gen-openapiv2
    out: gen
    strategy: all
    opt: [allow_merge=true, merge_file_name=openapi, openapi_naming_strategy=fqn, simple_operation_ids=true]
