providers:
  main: {type: scripted, script: [{when: due 30 days, text: 30 days after their date.}]}
# A real one for embed: {type: openai, model: text-embedding-3-small, apiKey: "${OPENAI_API_KEY}"}
models: {chat: main, embed: main}
connections:
  handbook: {service: vectors, default: true, pgvector: "${POSTGRES_URL}"}
flows: [remember.yaml, answer.yaml]
