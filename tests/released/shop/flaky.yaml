name: flaky
agent: agent.py:run
prices: {scripted-agent: {input: 10, output: 30}}
gate: {min_correctness: 1}
cases:
  - {id: steady, input: Hello, expect: {contains: [help]}}
  - {id: coin, input: Toss a coin, expect: {contains: [heads]}}
