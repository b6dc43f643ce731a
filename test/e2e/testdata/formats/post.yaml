name: post
steps:
  - {name: Read, agent: {prompt: What is the total?, outputSchema: {type: object}}}
  - {name: Post, tool: {name: erp.post, args: {amount: "{{Read.structured.total}}"}}}
output: {entry: "{{Post}}"}
