name: matrix
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      # TensorFlow 1.15 needs Python 3.7, which setup-python does not have for this image.
      - uses: mamba-org/setup-micromamba@v3
        with:
          environment-name: oldest
          create-args: python=3.7
      - run: echo "$MAMBA_ROOT_PREFIX/envs/oldest/bin" >> "$GITHUB_PATH"
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: .ci/run
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

  tox:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { env: tf115, python: "3.13" }
          - { env: tf210, python: "3.10" }
          - { env: tf215, python: "3.11" }
          - { env: tf216, python: "3.11" }
          - { env: tf219, python: "3.12" }
          - { env: tf222, python: "3.14" }
          - { env: torch, python: "3.11" }
          - { env: optax, python: "3.11" }
          - { env: libraries, python: "3.11" }
          - { env: keras_jax, python: "3.11" }
          - { env: keras_torch, python: "3.11" }
          - { env: mlx, python: "3.11" }
          - { env: oldest, python: "3.11" }
          - { env: oldest_ranks, python: "3.11" }
          - { env: moves, python: "3.11" }
          - { env: installs, python: "3.11" }
          - { env: laws, python: "3.11" }
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
        if: matrix.env == 'tf115'
        with:
          environment-name: oldest
          create-args: python=3.7
      - run: echo "$MAMBA_ROOT_PREFIX/envs/oldest/bin" >> "$GITHUB_PATH"
        if: matrix.env == 'tf115'
      - uses: actions/setup-python@v7
        with:
          # The last one runs tox itself.
          python-version: |
            ${{ matrix.python }}
            3.13
      - run: pip install tox && tox -e ${{ matrix.env }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: ${{ matrix.env }}
          path: .tox/reports
          include-hidden-files: true
