name: time-off
steps:
  - name: Leave
    ask:
      slots:
        - {name: kind, description: the kind of leave, options: [holiday, parental leave, unpaid leave]}
        - {name: start, type: date, description: the first day off}
        - name: days
          type: integer
          question: "How many days from {{slots.start}}?"
          validate: value >= 1 and value <= 25
          invalid: You can book 1 to 25 days at a time.
  - name: Book
    tool: {name: data_table.insert, approval: true, args: {table: leave, data: "{{Leave}}"}}
  - name: Reply
    agent: {thread: true, prompt: "Confirm this booking in one sentence: {{Book.data}}"}
output: {booking: "{{Book.id}}"}
