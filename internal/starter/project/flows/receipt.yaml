# yaml-language-server: $schema=../.schemas/flow.schema.json
name: receipt
inputSchema:
  type: object
  properties: {text: {type: string}}
  required: [text]
steps:
  - name: Read
    agent:
      prompt: "Who issued this receipt, and for how much?\n{{input.text}}"
      outputSchema:
        - {name: shop, type: string}
        - {name: total, type: number}
output: "{{Read.structured}}"
