name: judged
agent: agent.py:echo
prices: {scripted-judge: {input: 1, output: 2}}
judge: {models: ["openai:scripted-judge"], votes: 1}
expect: {criteria: Apologises kindly.}
cases:
  - {id: late, input: the late parcel}
  - {id: lost, input: the lost parcel}
  - {id: wet, input: the wet parcel}
  - {id: rude, input: your silly question}
