# A writer revises until a critic approves, for four rounds at most.
#   korch run writer_critic.yaml "Write a release note for …"
objective: "Write a release note: exports are faster and keep the column order."
model: script # Canned replies. For a real model write provider/name, such as anthropic/claude-sonnet-5.
agents:
  - id: writer
    role: technical writer
    instructions: Write the text that is asked for, and nothing else. Revise it when you get advice.
  - id: critic
    role: editor
    instructions: Approve only a text that is specific, correct and short.
    output:
      type: object
      properties:
        advice: {type: string, description: The one change that would help most.}
        approved: {type: boolean}
      required: [advice, approved]
edges:
  - [writer, critic]
  - {from: critic, to: writer, when: {approved: false}}
answer: writer
limits: {max_visits: 4}
models:
  script:
    provider: scripted
    replies:
      writer:
        - We are thrilled to announce various exciting improvements.
        - Exports now finish in seconds, and keep your column order.
      critic:
        - {say: {advice: Say what changed., approved: false}}
        - {say: {advice: "", approved: true}}
