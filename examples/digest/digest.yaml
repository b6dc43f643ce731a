name: digest
triggers:
  schedules: [{cron: "0 8 * * MON-FRI", timeZone: Europe/Helsinki}]
steps:
  - {name: Cases, tool: {name: data_table.find, args: {table: review}}}
  - name: Any
    switch: {cases: [{when: Cases.count == 0, steps: [{name: Stop, return: nothing to report}]}]}
  - name: Summary
    agent: {prompt: Sum these cases up in three sentences., inputs: [{name: Open, value: "{{Cases}}", outputFilter: "$.rows[*].data"}]}
  - {name: Send, notify: {message: "{{Summary.content}}"}}
output: "{{Summary.content}}"
