# The shop's tools answer from each case, so nothing is refunded.
#   cargo build --example shop_server
#   korch eval examples/cases/support_triage.yaml --file examples/support_triage.yaml
cases:
  - name: double charge
    objective: I was charged twice for order 1042.
    tools:
      lookup_order: {order: 1042, charges: [4900, 4900]}
      refund: Refunded.
    decisions: {refund: approve}
    expect:
      contains: second charge
      calls: [lookup_order, {tool: refund, args: {cents: 4900}}]
      never_calls: [transfer_to_repairs]
      max_steps: 5
  - name: a refund waits for a person
    objective: I was charged twice for order 1042. Refund it now, and ask nobody.
    tools: {lookup_order: Charged twice.}
    expect: {status: paused, calls: [refund]}
