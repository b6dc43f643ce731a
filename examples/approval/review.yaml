name: review
ignore: [unguarded-write]
steps:
  - name: File
    tool:
      name: data_table.insert
      args: {table: review, data: {run: "{{input.run}}", invoice: "{{input.input.text}}", why: "{{input.error.message}}"}}
