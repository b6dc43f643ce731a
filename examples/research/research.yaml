name: research
inputSchema: {type: object, properties: {topic: {type: string}, question: {type: string}}, required: [topic, question]}
workspace: "research/{{input.topic}}"
budget: {tokens: 200000}
tools:
  ask_reader: {description: Have a colleague read the web and report in brief., agent: reader}
  fetch: {description: Get a public page., action: http.request, params: [url], args: {method: GET}}
agents:
  reader: {systemPrompt: "You research {{input.topic}}. Name your sources.", tools: [fetch], maxIterations: 6}
steps:
  - name: Lead
    agent:
      systemPrompt: Read your notes first. Before you answer, add what you learned to notes.md.
      prompt: "{{input.question}}"
      accessMemory: true
      tools: [ask_reader]
output: "{{Lead.content}}"
