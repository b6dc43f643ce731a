# To add a format: with a key of 64 zeros and --label kept=yes, run read.yaml, and then post.yaml
# against a server that answers 500. Dump both databases as SQL.
providers:
  fake: {type: scripted, script: [{answer: {total: 1250.10}}]}
connections:
  erp: {service: erp, default: true, baseUrl: "${ERP_URL}", headers: {Authorization: Bearer example-token}}
tools:
  erp.post: {params: [amount], http: {method: POST, path: /entries}}
