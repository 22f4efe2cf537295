name: conformance
on: [push, pull_request]
permissions:
  contents: read
jobs:
  conformance:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pipx run tox
        env:
          # A repository variable: the git+https:// URL of optconform, pinned to a commit.
          OPTCONFORM: ${{ vars.OPTCONFORM }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: report
          path: report-*.html
