providers:
  main: {type: scripted, script: [{text: One invoice waits for an order number.}]}
connections:
  ap-channel: {service: notify, default: true, baseUrl: "${CHAT_URL}"}
flows: [digest.yaml]
