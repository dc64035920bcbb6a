name: swarm
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # swarmlang is not on PyPI, so a repository variable says where it is.
      - run: pip install "${SWARMLANG:?set the repository variable SWARMLANG}"
        env:
          SWARMLANG: ${{ vars.SWARMLANG }}
      - run: swarm check triage.swarm
      - run: swarm fmt --check .
      # With a real model, this step needs the key: OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - run: swarm eval triage.swarm --min-score 0.6
