name: exam
agent: agent.py:echo
cases:
  - dataset: exam@1
