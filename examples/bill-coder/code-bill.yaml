name: code-bill
inputSchema: {type: object, properties: {company: {type: string}, text: {type: string}}, required: [company, text]}
tools:
  find_vendor:
    description: Look a vendor up by its VAT number.
    action: data_table.find
    parameters: {type: object, properties: {vat: {type: string}}, required: [vat], additionalProperties: false}
    passAs: {vat: filter.vat}
    args: {table: vendors, filter: {company: "{{input.company}}"}}
    outputFilter: $.rows[*].data
steps:
  - name: Code
    agent:
      role: ap-clerk
      prompt: |
        Pick the account for this bill. Prefer the vendor's usual one.
        5010 is goods for resale, 7420 staff refreshments, and 7500 office supplies.

        {{input.text}}
      tools: [find_vendor]
      outputSchema:
        type: object
        properties: {account: {enum: ["5010", "7420", "7500"]}, total: {type: number}, reason: {type: string}}
        required: [account, total, reason]
output: "{{Code.structured}}"
