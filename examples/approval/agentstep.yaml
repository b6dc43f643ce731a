providers:
  main:
    type: scripted
    script: [{when: Lamp oil, answer: {total: 80.00}}, {when: Forklift, answer: {total: 18000.00}}]
flows: [approve-invoice.yaml, review.yaml]
