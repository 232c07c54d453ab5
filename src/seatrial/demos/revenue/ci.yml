# .github/workflows/agent.yml. Commit snapshot.json beside suite.yaml: CI needs no graph and no CRM.
name: agent
on: [pull_request]
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install -r requirements.txt # your agent's, with Seatrial among them
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0 # lets the sandbox start
      - run: seatrial run suite.yaml # any verdict but ship fails the job
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
