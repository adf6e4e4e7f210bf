name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    # scripts/test installs its servers and Chromium from Debian, and Oracle's MySQL from conda-forge.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup component add clippy rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: scripts/test

  # The crates whose tests need no database server.
  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --locked -p leine-policy -p leine-review -p leine-sandbox -p leine-setup

  archive:
    if: github.event_name == 'push'
    needs: [linux, macos]
    strategy:
      matrix:
        # An older Ubuntu, so that the binary also runs with an older glibc.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: scripts/release
      - name: Run the demo from the unpacked archive
        run: |
          tar -xzf dist/*.tar.gz -C "$RUNNER_TEMP" --strip-components 1
          "$RUNNER_TEMP/leine" demo
      - uses: actions/upload-artifact@v4
        with:
          name: leine-${{ matrix.os }}
          path: dist/
