# Three agents and a real MCP server process. It needs no key:
#   korch run examples/demo.yaml
# The same swarm on a real model:
#   korch run examples/demo.yaml --model anthropic/claude-sonnet-5
objective: Plan an afternoon in Austin

model: script
models:
  # SCRIPTED: this is no model. It says what is written here, whatever it is asked.
  script:
    provider: scripted
    replies:
      forecaster:
        - {call: demo__weather, args: {city: Austin}}
        - Sunny and hot, at 31 °C.
      guide:
        - {call: demo__sights, args: {city: Austin}}
        - The Blanton Museum is indoors; Barton Springs Pool and the bat bridge are outdoors.
      planner:
        - Wait out the heat at the Blanton Museum, swim at Barton Springs, and see the bats at dusk.

mcp_servers:
  # A small MCP server with made-up data, built into korch.
  demo:
    command: ${KORCH_BIN:-korch}
    args: [demo-server]

agents:
  - id: forecaster
    instructions: Look up the weather, and report it in one line.
    tools: [demo__weather]
  - id: guide
    instructions: Look up the sights, and say which are indoors.
    tools: [demo__sights]
  - id: planner
    instructions: Pick sights that suit the weather. Answer in one sentence.

# The first two work side by side; the planner starts when both have reported.
edges:
  - [forecaster, planner]
  - [guide, planner]
