name: pay-invoice
inputSchema:
  type: object
  properties: {invoiceId: {type: integer}, total: {type: string}}
  required: [invoiceId, total]
steps:
  - name: Sign off
    approval: {reason: "Pay {{input.total}} for invoice {{input.invoiceId}}?"}
  - name: Record
    tool: {name: data_table.insert, args: {table: payments, data: "{{input}}"}}
output: "{{Record.data}}"
