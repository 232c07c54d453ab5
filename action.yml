name: Seatrial
description: Run an agent's suite in a sandbox, compare it with the merge base, and comment with the verdict.
branding: {icon: anchor, color: blue}

inputs:
  suite:
    description: The suite file.
    required: true
  policy:
    description: A file of floors for the gate. It is read from the target branch, as the suite's own gate is.
    default: ""
  fail-on-review:
    description: Whether a verdict of review fails the job. A block always does.
    default: "true"
  options:
    description: Options of `seatrial run`, such as `--repeats 3 --budget 5`.
    default: ""
  explain:
    description: Whether to find the lines behind a regression, and comment on them. It runs further trials.
    default: "false"
  token:
    description: The token that writes the comment and reads acceptances, of Actions or of a GitHub App. Empty for neither.
    default: ${{ github.token }}

outputs:
  verdict:
    description: ship, review or block. Empty if the run gave none.
    value: ${{ steps.gate.outputs.verdict }}
  accepted-by:
    description: Who accepted the review, if the run ships for that reason.
    value: ${{ steps.gate.outputs.accepted-by }}
  run:
    description: The run's id.
    value: ${{ steps.gate.outputs.run }}
  reports:
    description: A folder with junit.xml, summary.md and report.html.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    # In an environment of its own, so that no package of the agent's is upgraded.
    - name: Install Seatrial, unless the agent's packages include it
      shell: bash
      run: |
        if ! python -P -c 'import seatrial' 2>/dev/null && [ ! -d "$RUNNER_TEMP/seatrial-tool" ]; then
          python -P -m venv "$RUNNER_TEMP/seatrial-tool"
          "$RUNNER_TEMP/seatrial-tool/bin/python" -P -m pip install --quiet "$GITHUB_ACTION_PATH"
        fi

    # A hosted runner is thrown away after the job. The settings of any other are its owner's to change.
    - name: Allow the sandbox its user namespaces
      if: runner.os == 'Linux' && runner.environment == 'github-hosted'
      shell: bash
      run: sudo -n sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0 || echo "Trying Landlock."

    # Inputs go in as variables, so that the shell never reads them as code.
    - name: Gate
      id: gate
      shell: bash
      env:
        SUITE: ${{ inputs.suite }}
        POLICY: ${{ inputs.policy }}
        FAIL_ON_REVIEW: ${{ inputs.fail-on-review }}
        OPTIONS: ${{ inputs.options }}
        EXPLAIN: ${{ inputs.explain }}
        SEATRIAL_GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        python=python
        if ! python -P -c 'import seatrial' 2>/dev/null; then
          python="$RUNNER_TEMP/seatrial-tool/bin/python"
          export SEATRIAL_PYTHON="${SEATRIAL_PYTHON:-project}"
        fi
        exec "$python" -P -m seatrial github --explain="$EXPLAIN" \
          --policy="$POLICY" --fail-on-review="$FAIL_ON_REVIEW" --options="$OPTIONS" -- "$SUITE" 2>&1
