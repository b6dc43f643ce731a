name: triage
inputSchema: {type: object, properties: {ticket: {type: integer}}, required: [ticket]}
steps:
  - name: Sort
    agent:
      prompt: Choose the queue for this ticket. Each queue's folder has a README.txt with its rules.
      inputs: [{name: Ticket, tool: {name: desk.read_text_file, args: {path: "inbox/{{input.ticket}}.txt"}}}]
      tools: [desk.read_text_file]
      outputSchema:
        type: object
        properties: {queue: {enum: [billing, bugs]}, urgent: {type: boolean}}
        required: [queue, urgent]
  - name: Move
    tool:
      name: desk.move_file
      args: {source: "inbox/{{input.ticket}}.txt", destination: "{{Sort.structured.queue}}/{{input.ticket}}.txt"}
output: "{{Sort.structured}}"
