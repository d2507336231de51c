# Copy this to .github/workflows/, and call it from the job that deploys.
name: Suites after a deployment

on:
  workflow_call:
    secrets:
      STUDIO_KEY:
        required: true

permissions: {}

jobs:
  suites:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      # Made with: lightsage studio keys create --scope studio:read --scope eval:run --environment staging
      STUDIO_KEY: ${{ secrets.STUDIO_KEY }}
      STUDIO_URL: ${{ vars.STUDIO_URL }}
      LIGHTSAGE_CONNECTION: staging
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      # Set this repository variable to your copy of Lightsage: git+https://HOST/PATH@COMMIT
      - run: pip install "$SOURCE"
        env:
          SOURCE: ${{ vars.LIGHTSAGE_SOURCE }}
      - name: Check the wiring
        run: |
          lightsage connections add staging --api-url "$STUDIO_URL" --studio-url "$STUDIO_URL" \
            --api-key-env STUDIO_KEY --environment staging
          lightsage studio evals doctor --target catalog --suite catalog-smoke
      - name: Run the suite
        run: |
          exec lightsage studio evals runs start catalog-smoke --target catalog \
            --repetitions 3 --concurrency 3 --wait
