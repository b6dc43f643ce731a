providers:
  main:
    type: scripted
    script:
      - {step: Leave, answer: {kind: holiday, start: "2030-07-01", days: null}}
      - {step: Reply, text: Your five days from 1 July are booked.}
flows: [time-off.yaml]
