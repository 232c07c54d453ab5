# .github/workflows/agent.yml
name: agent
on:
  pull_request:
  merge_group:
permissions:
  contents: read
  pull-requests: write
# An older commit's job must not write the comment last.
concurrency:
  group: agent-${{ github.ref }}
  cancel-in-progress: true
jobs:
  gate:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # your agent's
      - uses: OWNER/seatrial@main # the repository that you got Seatrial from; pin a commit
        id: seatrial
        with:
          suite: suite.yaml
          # A review is accepted on the pull request, which a merge queue's job cannot see.
          fail-on-review: ${{ github.event_name != 'merge_group' }}
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.seatrial.outputs.reports }}
        with:
          name: seatrial
          path: ${{ steps.seatrial.outputs.reports }}
