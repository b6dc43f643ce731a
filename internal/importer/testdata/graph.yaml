identifier: grade-orders
name: Grade the orders
input_schema: {type: object}
steps:
  - id: idle
    tool_name: exit
    input: {when: {value: "{{input.days}}", op: empty}, status: success, message: Nothing to do}
  - id: orders
    tool_name: shop__orders
    input: {days: "{{input.days}}"}
  - id: paid
    tool_name: filter
    input: {over: "{{orders.rows}}", where: {value: "{{item.sum}}", op: gt, to: 0}}
  - id: total
    toolName: reduce
    input:
      over: "{{paid.items}}"
      initial: 0
      do: {tool_name: shop__add, input: {a: "{{accumulator}}", b: "{{item.sum}}"}}
  - id: graded
    tool_name: map
    input:
      over: "{{paid.items}}"
      do:
        - id: grade
          tool_name: agent
          input:
            prompt: "Grade order {{item.id}}, number {{index}}."
            tools: [shop__ord*]
            output_schema: {type: object, properties: {grade: {enum: "{{input.grades}}"}}, required: [grade]}
  - id: mixed
    tool_name: decide
    input:
      infer: "Grades: {{#graded.results}}{{@index}}={{output.grade}}{{^@last}}, {{/@last}}{{/graded.results}}. Are they mixed?"
      then:
        tool_name: ask
        input:
          prompt: "How many of {{graded.count}}?"
          output_schema: {type: object, properties: {count: {type: integer, minimum: 1}}, required: [count]}
          when_unanswered: default
          default: {count: 0}
      else: {tool_name: exit, input: {status: error, message: All alike}}
output:
  dropped: "{{paid.dropped_count}}"
  total: "{{total.result}}"
  branch: "{{mixed.branch}}"
  why: "{{mixed.reason}}"
  asked: "{{mixed.result}}"
