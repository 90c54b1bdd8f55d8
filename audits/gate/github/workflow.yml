# Runs the regression cases in .evals/. Written by `agenteval gate --init`; yours to edit.
name: Eval gate

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
  schedule:
    - cron: "0 10 * * 1"
  workflow_dispatch:
  workflow_call:
    inputs:
      candidates:
        description: A learning_aggregator_ci payload, as YAML or JSON
        type: string
        required: false
        default: ""

permissions: {}

concurrency:
  group: eval-gate-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  AGENTEVAL_SOURCE: "@SOURCE@"
  GATE_POLICY: "@POLICY@"

jobs:
  gate:
    if: github.event_name == 'pull_request' && !inputs.candidates
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write
    steps:
@PREPARE@
      - name: Run the cases
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          agenteval gate --policy "$GATE_POLICY" --comment --no-index-update \
            --cache-dir "$RUNNER_TEMP/gate-cache" --output "$RUNNER_TEMP/eval-results.yml"
@KEEP@

  weekly:
    if: github.event_name != 'pull_request' || inputs.candidates
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read
      contents: write
    steps:
@PREPARE@
      - name: Find candidates
        env:
          CANDIDATES: ${{ inputs.candidates }}
          GH_TOKEN: ${{ github.token }}
        run: |
          found="$RUNNER_TEMP/candidates"
          mkdir -p "$found"
          # Anyone can upload an artifact of this name from a fork's pull request.
          newest='[.artifacts[] | select(.expired | not)
            | select(.workflow_run.head_repository_id == .workflow_run.repository_id)]
            | max_by(.created_at) | .workflow_run.id // empty'
          if [ -n "$CANDIDATES" ]; then
            printf '%s\n' "$CANDIDATES" > "$found/candidates.yml"
          elif run=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=gap-report&per_page=100" --jq "$newest") &&
            [ -n "$run" ] && gh run download "$run" --repo "$GITHUB_REPOSITORY" --name gap-report --dir "$found"; then
            echo "Using the gap report of run $run"
          else
            found=""
          fi
          echo "GATE_FROM=$found" >> "$GITHUB_ENV"
      - name: Create and run the cases
        run: |
          # Without --from, candidates come from .learnings/.
          agenteval gate --mode both ${GATE_FROM:+--from "$GATE_FROM"} --policy "$GATE_POLICY" --log-learnings \
            --cache-dir "$RUNNER_TEMP/gate-cache" --output "$RUNNER_TEMP/eval-results.yml"
      - name: Commit the new cases, the index and logged regressions
        if: ${{ !cancelled() && github.ref_type == 'branch' && github.event_name != 'pull_request' }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          for path in .evals/cases .evals/EVAL_INDEX.md .learnings/ERRORS.md; do
            if [ -e "$path" ] && ! git check-ignore --quiet "$path"; then git add -- "$path"; fi
          done
          if git diff --cached --quiet; then exit 0; fi
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "Update the eval cases and their results"
          git -c credential.helper='!gh auth git-credential' push origin "HEAD:$GITHUB_REF" ||
            echo "::warning::The eval cases were not pushed: this job may not write to the branch, or it has moved."
@KEEP@
