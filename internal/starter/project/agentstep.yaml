# yaml-language-server: $schema=.schemas/config.schema.json
providers:
  # No model: this replies from a list, and only to the sample. Replace it with one of those below.
  main: {type: scripted, script: [{when: CORNER BAKERY, answer: {shop: Corner Bakery, total: 7.80}}]}
  # main: {type: anthropic, model: claude-opus-5, apiKey: "${ANTHROPIC_API_KEY}"}
  # main: {type: openai, model: gpt-5.6-sol, apiKey: "${OPENAI_API_KEY}"}
  # main: {type: openai-compatible, model: qwen3, baseUrl: "http://127.0.0.1:11434/v1"}
models: {chat: main}
flows: [flows/*.yaml]
