name: conformance
on: [push, pull_request]
permissions:
  contents: read
jobs:
  conformance:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pipx run tox
        env:
          # A repository variable: the git+https:// URL of optconform, pinned to a commit.
          OPTCONFORM: ${{ vars.OPTCONFORM }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report.html
