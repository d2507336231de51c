# Copy this to .github/workflows/. Each pull request is held against the last run on main.
name: Agent evals

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: evals-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  evals:
    # A fork's pull request gets no secrets.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      # Outside the checkout, which agents may be given as their workspace.
      RESULTS: /tmp/evals
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      # Set this repository variable to your copy of Lightsage: git+https://HOST/PATH@COMMIT
      - run: pip install "$SOURCE"
        env:
          SOURCE: ${{ vars.LIGHTSAGE_SOURCE }}

      - uses: actions/cache/restore@v4
        with:
          path: ${{ env.RESULTS }}/baseline.jsonl
          key: evals-baseline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: evals-baseline-

      - name: Run the eval
        id: run
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          gate=(--min-pass-rate 0)
          if [ "$GITHUB_EVENT_NAME" = pull_request ] && [ -f "$RESULTS/baseline.jsonl" ]; then
            gate=(--baseline "$RESULTS/baseline.jsonl")
          fi
          exec lightsage evals run --file eval.yaml --runs 5 --max-cost 25 "${gate[@]}"

      - name: Export the results
        id: export
        if: ${{ !cancelled() && steps.run.outcome != 'skipped' }}
        run: |
          lightsage eval-runs export --run-id latest --format html --out "$RESULTS/report.html"
          lightsage eval-runs export --run-id latest --format junit --out "$RESULTS/junit.xml"
          lightsage eval-runs export --run-id latest --format markdown --out "$RESULTS/summary.md"
          cat "$RESULTS/summary.md" >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.export.outcome == 'success' }}
        with:
          name: evals
          path: ${{ env.RESULTS }}

      - name: Comment on the pull request
        if: ${{ !cancelled() && steps.export.outcome == 'success' && github.event_name == 'pull_request' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file "$RESULTS/summary.md" --edit-last --create-if-none

      - name: Make this run the baseline
        if: ${{ github.event_name == 'push' }}
        run: |
          # One with many errors could not show a regression.
          lightsage eval-runs retrieve --run-id latest --json | jq -e '.summary | .graded >= 0.9 * .planned'
          lightsage eval-runs export --run-id latest --format jsonl --out "$RESULTS/baseline.jsonl"
      - uses: actions/cache/save@v4
        if: ${{ github.event_name == 'push' }}
        with:
          path: ${{ env.RESULTS }}/baseline.jsonl
          key: evals-baseline-${{ github.run_id }}-${{ github.run_attempt }}
