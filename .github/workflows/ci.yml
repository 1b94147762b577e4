name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    container: python:3.11-bookworm  # the same plpgsql_check as in .ci/run
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes postgresql-15 postgresql-15-plpgsql-check
      - run: make --keep-going lint check-sql CHECK_BINDIR=/usr/lib/postgresql/15/bin

  versions:
    name: PostgreSQL ${{ matrix.postgresql }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        postgresql: [14, 15, 16, 17, 18]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: make test-versions MARKS= PG_VERSIONS=${{ matrix.postgresql }}

  servers:
    name: ${{ matrix.server }} server
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        server: [embedded, docker]  # docker is started by testcontainers
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make test PYTEST_ARGS="-n 2 --server ${{ matrix.server }}"
