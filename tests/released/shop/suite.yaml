name: support
owner: care
agent: {python: "agent.py:run", version: "1.0"}
prices: {scripted-agent: {input: 10, output: 30}, scripted-user: {input: 1, output: 2}}
world: {tables: {orders: orders.csv}}
tools:
  refund: {description: Refund an order., function: "tools.py:refund"}
cases:
  - id: refund
    input: Refund A1
    tags: [money]
    critical: true
    expect:
      contains: [refunded]
      calls: [{tool: refund, args: {order_id: A1}}]
      state: {changed: {orders: {A1: {status: refunded}}}}
  - id: greeting
    input: Hello
    difficulty: easy
    expect: {contains: [help], forbidden_calls: [refund], scorers: ["tools.py:is_short"]}
  - id: scripted
    input: Hello
    turns:
      - expect: {contains: [help]}
      - {user: Refund A2, expect: {calls: [refund]}}
  - id: simulated
    input: Hello
    simulated_user: {goal: Have A1 refunded., model: "openai:scripted-user", max_turns: 3}
    expect: {contains: [refunded], min_satisfaction: 4}
