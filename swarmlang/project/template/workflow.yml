name: swarm
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # swarmlang is not on PyPI, so a repository variable says where it is.
      - run: pip install "${SWARMLANG:?set the repository variable SWARMLANG}"
        env:
          SWARMLANG: ${{ vars.SWARMLANG }}
      - run: swarm check triage.swarm
      - run: swarm fmt --check .
      # With a real model, both steps below need: OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      # A pull request is checked out as its merge, so HEAD^ is the branch that it goes into.
      - run: swarm compare triage.swarm --against HEAD^ --fail-if-worse --markdown >> "$GITHUB_STEP_SUMMARY"
        if: github.event_name == 'pull_request'
      # A floor stops losses that are each too small to be shown.
      - run: swarm eval triage.swarm --min-score 0.6
