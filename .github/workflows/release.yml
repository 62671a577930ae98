# Builds, tries and publishes the release that a tag names: see docs/releasing.md.
name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    name: Build the zips, the CDK library and the first wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: read # to check out
    steps:
      - &checkout
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - &python
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - &node
        uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
        with:
          # It comes with an npm that can publish without a stored token.
          node-version: "24"
          package-manager-cache: false
      - run: python tools/release.py --only version --tag "$GITHUB_REF_NAME" dist
      - &rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: make release
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: part-linux
          path: dist
          if-no-files-found: error

  wheels:
    name: Build the wheel on ${{ matrix.runner }}
    # Every wheel carries the same zips.
    needs: linux
    strategy:
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read # to check out
    steps:
      # On Windows, git would change the line ends of the template that goes into the program.
      - run: git config --global core.autocrlf false
      - *checkout
      - *python
      - *rust
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: part-linux
          path: dist
      - run: python -m pip install --constraint tools/requirements/package.txt maturin "ziglang; sys_platform == 'linux'"
      - run: python tools/release.py --only wheel target/wheel
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: part-${{ matrix.runner }}
          path: target/wheel
          if-no-files-found: error

  assemble:
    name: Make the npm packages and the checksums
    needs: wheels
    runs-on: ubuntu-24.04
    permissions:
      contents: read # to check out
    steps:
      - *checkout
      - *python
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: part-*
          merge-multiple: true
          path: dist
      - run: python tools/release.py --only assemble dist
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: release
          path: dist
          if-no-files-found: error

  try:
    name: Try the packages and the Action on ${{ matrix.runner }}
    needs: assemble
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, npm: linux-x64 }
          - { runner: ubuntu-24.04-arm, npm: linux-arm64 }
          - { runner: macos-15, npm: darwin-arm64 }
          - { runner: macos-15-intel, npm: darwin-x64 }
          - { runner: windows-2025, npm: win32-x64 }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read # to check out
    steps:
      - *checkout
      - *node
      - &release
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release
          path: dist
      - uses: ./ # zizmor: ignore[self-repository] actionlint checks action.yml only through this spelling
        with:
          package: dist
          before: examples/rolling-spot.yaml
          after: examples/rolling-spot.yaml
          arguments: |
            --before-parameter=DesiredCount=1
      - env:
          PLATFORM: ${{ matrix.npm }}
        run: | # zizmor: ignore[adhoc-packages] these are the files that were just built
          mkdir app && cd app && echo '{}' >package.json
          npm install --offline ../dist/ecs-delta-[0-9]*.tgz ../dist/ecs-delta-"$PLATFORM"-*.tgz
          npx --offline ecs-delta install --export exported
          cmp "$(find exported -name handler.zip)" ../dist/handler.zip

  test:
    name: Run the tests
    runs-on: ubuntu-24.04
    permissions:
      contents: read # to check out
    steps:
      - *checkout
      - *python
      - *node
      - *rust
      - run: make test

  github:
    name: Publish on GitHub
    needs: [try, test]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write # to create the release
    steps:
      - *release
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes

  pypi:
    name: Publish on PyPI
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read # to check out uv's pin
      id-token: write # for trusted publishing
    steps:
      - *checkout
      - *python
      - *release
      - run: python -m pip install --no-deps --requirement tools/requirements/lock.txt
      - run: uv publish --trusted-publishing always dist/*.whl

  npm:
    name: Publish on npm
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write # for trusted publishing
    steps:
      - *node
      - *release
      # The launcher goes last, once all that it needs is there. What an earlier attempt published is passed over.
      - run: |
          for tarball in ./dist/ecs-delta-[a-z]*.tgz ./dist/ecs-delta-[0-9]*.tgz; do
            package=$(tar -xzOf "$tarball" package/package.json | jq -r '.name + "@" + .version')
            if [ -z "$(npm view "$package" version 2>/dev/null)" ]; then
              npm publish --access public "$tarball"
            fi
          done
