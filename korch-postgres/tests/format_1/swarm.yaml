# The swarm of the runs in dump.sql.
model: script
agents:
  - {id: list, output: {type: object}}
  - {id: each, for_each: list.items, tools: [ask_human]}
edges:
  - [list, each]
models:
  script:
    provider: scripted
    replies:
      list:
        - say: {items: [a, b, c]}
      each:
        - {call: ask_human, args: {question: Which colour?}}
        - painted
