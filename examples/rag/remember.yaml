name: remember
steps:
  - {name: Vector, tool: {name: embed, args: {text: "{{input.text}}"}}}
  - name: Store
    tool: {name: storevector, args: {collection: handbook, id: "{{input.id}}", vector: "{{Vector}}", fields: {content: "{{input.text}}"}}}
