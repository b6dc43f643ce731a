name: answer
steps:
  - {name: Vector, tool: {name: embed, args: {text: "{{input.question}}"}}}
  - {name: Nearest, tool: {name: fetchvectors, args: {collection: handbook, vector: "{{Vector}}", limit: 1}}}
  - name: Answer
    agent:
      systemPrompt: Answer from the passages alone. If they do not say, say so.
      prompt: |
        {{#each Nearest}}
        - {{this.content}}
        {{/each}}

        {{input.question}}
output: {answer: "{{Answer.content}}", sources: ["{{Nearest.0.id}}"]}
