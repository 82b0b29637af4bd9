# A coding agent: a folder to work in, a list of tasks, and two sub-agents. It needs no key:
#   korch run examples/coding_agent.yaml
# On a real model, with `root` below set to your repository:
#   korch run examples/coding_agent.yaml "Fix the failing test" --model anthropic/claude-sonnet-5
#
# Reading never asks. Each change asks and shows its diff, and so does each command:
#   korch approve RUN PAUSE            lets this one call run
#   korch approve RUN PAUSE --always   "always allow": so do this tool's later calls, in this run or thread
#   korch resume RUN
# "Always" is for one tool, whichever agent calls it: to allow edits does not allow commands.
# To allow a tool in every run, write `permissions: {allow: [workspace__shell]}`.
objective: Make greet.sh say "Hello, world!"

workspace:
  root: greeter # Keep this file outside it.
  # read: [~/.cargo/bin, ~/.cargo/registry, ~/.rustup]   # what `cargo --offline` needs

agents:
  - id: coder
    instructions: >-
      Plan with `todo`. Have the explorer find what you need, make small edits, and have the tester
      check them. Say what you changed, and what was not checked.
    tools: [todo, workspace__*]
    delegates: [explorer, tester]
  - id: explorer
    role: finds code, and changes nothing
    instructions: Answer briefly, with paths and line numbers.
    tools: [workspace__read_file, workspace__list_files, workspace__grep]
  - id: tester
    role: runs the code and its tests
    instructions: Report the command that you ran, and what failed.
    tools: [workspace__read_file, workspace__shell]

model: script
models:
  # SCRIPTED: this is no model. It says what is written here, whatever it is asked.
  script:
    provider: scripted
    replies:
      coder:
        - {call: todo, args: {add: [Mend the greeting, Check it], start: [1]}}
        - {call: delegate_to_explorer, args: {task: Find the greeting.}}
        - {call: workspace__edit_file, args: {path: greet.sh, old: Helo, new: Hello}}
        - {call: workspace__edit_file, args: {path: greet.sh, old: wrld, new: world}}
        - {call: delegate_to_tester, args: {task: Run greet.sh.}}
        - {call: todo, args: {done: [1, 2]}}
        - I mended two typos in greet.sh.
      explorer:
        - {call: workspace__grep, args: {pattern: echo}}
        - It is on line 2 of greet.sh.
      tester:
        - {call: workspace__shell, args: {command: sh greet.sh}}
        - I ran `sh greet.sh`.
