providers:
  main:
    type: scripted
    script: [{when: Harbourline, answer: {total: 1245.60}}]
flows: [pay-invoice.yaml]
