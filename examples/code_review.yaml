# Three reviewers read a change side by side, and a lead gives the verdict.
#   korch run code_review.yaml "$(git diff)"
objective: |-
  Review this change:
  + db.query(&format!("SELECT * FROM users WHERE name = '{name}'"))
model: script # Canned replies. For a real model write provider/name, such as anthropic/claude-sonnet-5.
agents:
  - id: correctness
    role: code reviewer for correctness
    instructions: &brief Report only faults of your concern, each with its line and a way to mend it.
    on_error: continue
  - id: security
    role: code reviewer for security
    instructions: *brief
    on_error: continue
  - id: performance
    role: code reviewer for performance
    instructions: *brief
    on_error: continue
  - id: lead
    role: lead reviewer
    instructions: >-
      Check each finding against the change, merge those with one cause, and decide.
      Do not approve if a reviewer failed.
    output:
      type: object
      properties:
        must_fix: {type: array, items: {type: string}, description: "What has to change, most serious first."}
        approved: {type: boolean}
      required: [must_fix, approved]
edges:
  - [correctness, lead]
  - [security, lead]
  - [performance, lead]
models:
  script:
    provider: scripted
    replies:
      correctness: [A name with an apostrophe breaks the query.]
      security: ["The name goes into SQL unescaped: an injection."]
      performance: [Nothing found.]
      lead: [{say: {must_fix: [Bind the name as a parameter.], approved: false}}]
