name: read
steps: [{name: Read, agent: {prompt: What is the total?, outputSchema: {type: object}}}]
output: "{{Read.structured}}"
