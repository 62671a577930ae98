"""Where things are in the checkout."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
TESTS = ROOT / "tests/external"
SCHEMA = ROOT / "schema/delta-ecs-service.json"
TEMPLATE = ROOT / "template.yaml"
EXAMPLES = ROOT / "examples"
EXAMPLE_TEMPLATES = sorted([*EXAMPLES.glob("*.yaml"), *EXAMPLES.glob("*/template.yaml")])

HANDLER_ZIP = ROOT / "dist/handler.zip"
REGISTRY_ZIP = ROOT / "dist/delta-ecs-service.zip"
# `ECS_DELTA_RELEASE=dist` tests what `make release` built.
RELEASE = ROOT / os.environ.get("ECS_DELTA_RELEASE", "target/test-release")
SIMULATOR = ROOT / "target/debug/ecs-sim"
ECS_DELTA = ROOT / "target/debug/ecs-delta"

RUN_AWS = TESTS / "launchers/run_aws.py"
AWS_PYTHON = ROOT / ".tools/aws/bin/python"
RUN_CFN = TESTS / "launchers/run_cfn.py"
RUN_MINISTACK = TESTS / "launchers/run_ministack.py"
CFN_LINT = ROOT / ".tools/check/bin/cfn-lint"
SAM = ROOT / ".tools/sam/bin/sam"
RUNTIME_EMULATORS = ".tools/sam/lib/python*/site-packages/samcli/local/rapid/aws-lambda-rie-x86_64"
CDK = EXAMPLES / "cdk/node_modules/.bin/cdk"


def built(path: Path) -> Path:
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: `make test-external` builds and installs what these tests need")
    return path
