providers:
  main:
    type: scripted
    script:
      - {step: Lead, toolCalls: [{tool: list_files}]}
      - {step: Lead, toolCalls: [{tool: ask_reader, arguments: {task: Find the European standard for e-invoices.}}]}
      - {step: reader, text: It is EN 16931.}
      - {step: Lead, toolCalls: [{tool: write_file, arguments: {path: notes.md, content: "- The European standard is EN 16931.\n"}}]}
      - {step: Lead, text: "EN 16931, in its UBL syntax."}
flows: [research.yaml]
