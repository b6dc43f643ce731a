# `make demo` starts the vendor API, and sets ERP_URL, ERP_TOKEN and PROVIDER.
providers:
  claude:
    type: anthropic
    model: "${ANTHROPIC_MODEL:-claude-opus-5}"
    apiKey: "${ANTHROPIC_API_KEY:-unset}"
    baseUrl: "${ANTHROPIC_BASE_URL:-}"
  gpt:
    type: openai
    model: "${OPENAI_MODEL:-gpt-5.6-sol}"
    apiKey: "${OPENAI_API_KEY:-unset}"
  compatible:
    type: openai-compatible
    model: "${OPENAI_MODEL:-default}"
    apiKey: "${OPENAI_API_KEY:-}"
    baseUrl: "${OPENAI_BASE_URL:-http://127.0.0.1:11434/v1}"
  scripted:
    type: scripted
    script:
      - toolCalls:
          - {tool: erp.findVendor, arguments: {name: Harbourline}}
          - {tool: erp.findOrder, arguments: {number: PO-7731}}
      - answer:
          invoiceNumber: HP-20318
          vendorId: 9007199254740993
          total: 1245.60
          decision: hold
          reason: The total agrees with PO-7731, but the bank account is not the one on record.
models: {chat: "${PROVIDER}"}

connections:
  erp-demo: {service: erp, default: true, baseUrl: "${ERP_URL}", headers: {Authorization: "Bearer ${ERP_TOKEN}"}}

tools:
  erp.findVendor:
    description: Find vendors by part of their name.
    parameters: {type: object, properties: {name: {type: string}}, required: [name]}
    http: {method: GET, path: /vendors}
    outputFilter: $.vendors
  erp.findOrder:
    description: Get a purchase order by its number, such as PO-1000.
    parameters: {type: object, properties: {number: {type: string}}, required: [number]}
    http: {method: GET, path: "/orders/{number}"}
  erp.addNote:
    description: Add a note to an invoice.
    params: [invoice, text]
    http: {method: POST, path: "/invoices/{invoice}/notes"}

flows: [check-invoice.yaml]
