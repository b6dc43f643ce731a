name: approve-invoice
onError: {flow: review}
steps:
  - name: Read
    agent:
      prompt: "What is the total of this invoice?\n{{input.text}}"
      outputSchema: [{name: total, type: number}]
  - name: Route
    switch:
      cases:
        - when: Read.structured.total > 1000
          steps:
            - name: Sign off
              approval:
                reason: "An invoice for {{Read.structured.total}}"
                approvers: ["{{Read.structured.total > 10000 ? 'cfo' : 'controller'}}"]
                value: "{{Read.structured.total}}"
                schema: {type: number, minimum: 0}
                expiresIn: 5d
  - name: Post
    tool: {name: data_table.insert, args: {table: ledger, data: {total: "{{Sign off.value ?? Read.structured.total}}"}}}
output: "posted {{Post.data.total}}"
