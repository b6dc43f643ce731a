version: v2
modules:
  - path: proto
    lint:
      use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC, COMMENT_MESSAGE, COMMENT_FIELD, COMMENT_ENUM, COMMENT_ENUM_VALUE]
      # Methods return the resource itself, as in Google's API guidelines, and
      # RunFlow and StartFlow take the same request.
      except: [RPC_RESPONSE_STANDARD_NAME, RPC_REQUEST_STANDARD_NAME, RPC_REQUEST_RESPONSE_UNIQUE]
    breaking:
      use: [FILE]
  # Vendored, so that nothing needs buf's registry.
  - path: third_party
    lint:
      ignore: [third_party]
    breaking:
      ignore: [third_party]
