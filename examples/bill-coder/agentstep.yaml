providers:
  main:
    type: scripted
    script:
      - toolCalls: [{tool: find_vendor, arguments: {vat: GB000000017}}]
      - answer: {account: "7420", total: 86.40, reason: "Coffee for the office, and the vendor's usual account."}
roles:
  ap-clerk: {instructions: You code supplier bills. Copy figures as printed.}
flows: [code-bill.yaml]
