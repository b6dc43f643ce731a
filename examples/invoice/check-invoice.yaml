name: check-invoice
description: Compare an invoice with the vendor's record and the purchase order, and file the verdict.
inputSchema:
  type: object
  properties: {text: {type: string}}
  required: [text]
steps:
  - name: Check
    agent:
      systemPrompt: You check supplier invoices. Copy figures as printed.
      prompt: |
        Look up this invoice's vendor and purchase order. Decide "pay" only if the total
        and the bank account both agree with our records; otherwise decide "hold".

        {{input.text}}
      tools: ["erp.find*"]
      outputSchema:
        type: object
        properties:
          invoiceNumber: {type: string}
          vendorId: {type: integer}
          total: {type: number, multipleOf: 0.01}
          decision: {enum: [pay, hold]}
          reason: {type: string}
        required: [invoiceNumber, vendorId, total, decision, reason]
  - name: File verdict
    tool:
      name: erp.addNote
      args:
        invoice: "{{Check.structured.invoiceNumber}}"
        text: "{{Check.structured.decision}}: {{Check.structured.reason}}"
output:
  verdict: "{{Check.structured}}"
  noteId: "{{File verdict.id}}"
