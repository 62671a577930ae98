# For micromamba, as actionlint's makers publish no Python package. It hands each `run` script to shellcheck.
channels: [conda-forge]
dependencies:
  - actionlint=1.7.12
  - shellcheck=0.11.0
