# A korch swarm. Run it with `korch run swarm.yaml`; `korch schema` describes every key.
objective: Write a one-line weather bulletin for Austin

# This model is SCRIPTED: it says what is written under `replies`, whatever it is asked.
# For a real one, put provider/name here and set the provider's usual key variable:
#   model: anthropic/claude-sonnet-5    # ANTHROPIC_API_KEY
#   model: openai/gpt-6.1-terra         # OPENAI_API_KEY
#   model: ollama/qwen3                 # no key
model: script
models:
  script:
    provider: scripted
    replies:
      forecaster:
        - {call: demo__weather, args: {city: Austin}}
        - Austin is sunny, at 31 °C.
      writer:
        - "Sun over Austin today, and a high of 31 °C."

mcp_servers:
  # A small MCP server with made-up data, built into korch. Its tools are named demo__*.
  demo:
    command: ${KORCH_BIN:-korch}
    args: [demo-server]
  # files:
  #   command: npx
  #   args: [-y, "@modelcontextprotocol/server-filesystem", .]

agents:
  - id: forecaster
    instructions: Look up the weather, and report it.
    tools: [demo__weather]
  - id: writer
    instructions: Turn the forecast into one friendly line.

edges:
  - [forecaster, writer]

# To approve each call yourself before it runs:
# permissions:
#   ask: [demo__*]
