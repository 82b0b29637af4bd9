# A front desk hands a customer to the right specialist. `refund` declares itself destructive,
# so the run waits until a person approves it.
#   cargo build --example shop_server && korch run examples/support_triage.yaml
objective: I was charged twice for order 1042.
model: script # Canned replies. For a real model write provider/name, such as anthropic/claude-sonnet-5.
mcp_servers:
  shop:
    command: ${SHOP_SERVER:-../target/debug/examples/shop_server}
    prefix: ""
    required: true
agents:
  - id: desk
    role: front desk
    instructions: Find out what the customer needs, and hand over. Solve nothing yourself.
    handoffs: [billing, repairs]
  - id: billing
    role: charges and refunds
    instructions: Look the order up first. Refund only what was charged in error.
    tools: [lookup_order, refund]
  - id: repairs
    role: faulty products
    instructions: Help the customer find the fault. Ask a colleague before you promise a replacement.
    tools: [lookup_order, ask_human]
models:
  script:
    provider: scripted
    replies:
      desk: [{call: transfer_to_billing}]
      billing:
        - {call: lookup_order, args: {order: 1042}}
        - {call: refund, args: {order: 1042, cents: 4900}}
        - Your request about the second charge has been dealt with.
