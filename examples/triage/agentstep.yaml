providers:
  main:
    type: scripted
    script:
      - toolCalls:
          - {tool: desk.read_text_file, arguments: {path: billing/README.txt}}
          - {tool: desk.read_text_file, arguments: {path: bugs/README.txt}}
      - answer: {queue: billing, urgent: true}
connections:
  desk:
    service: desk
    default: true
    mcp: {command: [mcp-server-filesystem, desk], env: {PATH: "${PATH}"}, trustHints: true}
flows: [triage.yaml]
