"""AWS's linters accept the installer and every example."""

import pytest

from support.lint import cfn_lint
from support.paths import EXAMPLE_TEMPLATES, EXAMPLES, ROOT, SAM, SCHEMA, TEMPLATE, built
from support.processes import run

TEMPLATES = [TEMPLATE, *EXAMPLE_TEMPLATES]


def test_cfn_lint_accepts_every_template(env):
    cfn_lint(env, "--template", *TEMPLATES)


def test_cfn_lint_accepts_the_installer_in_every_partition(env):
    cfn_lint(env, "--regions", "us-east-1", "cn-north-1", "us-gov-west-1", "--template", TEMPLATE)


def test_the_custom_form_examples_also_fit_the_schema(env, tmp_path):
    """cfn-lint checks no property of a `Custom::` resource, so each is linted as a type that has a schema."""
    swapped = []
    for example in EXAMPLE_TEMPLATES:
        text = example.read_text().replace("Custom::EcsService", "Delta::ECS::Service")
        lines = text.replace("Custom::EcsListener", "AWS::ElasticLoadBalancingV2::Listener").splitlines(keepends=True)
        swapped.append(tmp_path / f"{example.parent.name}-{example.name}")
        swapped[-1].write_text("".join(line for line in lines if "ServiceToken:" not in line))
    cfn_lint(env, "--template", *swapped)


def test_cfn_lint_finds_a_misspelt_property_with_our_schema(env, tmp_path):
    misspelt = tmp_path / "misspelt.yaml"
    misspelt.write_text((EXAMPLES / "rolling-spot.yaml").read_text().replace("TimeoutMinutes", "TimeoutMinuets"))
    assert "'TimeoutMinuets' was unexpected" in cfn_lint(env, "--template", misspelt, succeeds=False)


def test_cfn_lint_checks_the_kept_images(env, tmp_path):
    example = (EXAMPLES / "shared/template.yaml").read_text().replace("Custom::EcsService", "Delta::ECS::Service")
    unnamed = tmp_path / "unnamed.yaml"
    unnamed.write_text(example.replace("- ContainerName:", "- Name:"))
    assert "'ContainerName' is a required property" in cfn_lint(env, "--template", unnamed, succeeds=False)


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: str(path.relative_to(ROOT)))
def test_sam_validates(env, tmp_path, template):
    # SAM has no flag for registry schemas, but its cfn-lint reads this file.
    (tmp_path / ".cfnlintrc").write_text(f"registry_schemas: ['{SCHEMA.parent}']\n")
    output = run(built(SAM), "validate", "--lint", "--template", template, env=env, cwd=tmp_path)
    assert "is a valid SAM Template" in output
