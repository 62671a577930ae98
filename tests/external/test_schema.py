"""The schema keeps up with the native type, and AWS's CLI accepts it."""

import json
import re
import sys

import jsonata
import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from support.offline import REGION
from support.paths import ROOT, RUN_CFN, SCHEMA
from support.processes import run

OURS = json.loads(SCHEMA.read_text())
NATIVE = PROVIDER_SCHEMA_MANAGER.get_resource_schema(REGION, "AWS::ECS::Service").schema
ADDED = {"CodeDeploy", "Rollout", "ExternallyManaged", "KeepLiveImages", "AdoptExisting"}

BOUNDS = ("minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength")
COMPARED = ("type", "$ref", "enum", "required", "additionalProperties", "patternProperties", *BOUNDS)


def shapes(schema, node=None, path=""):
    """Maps each property path to the keywords that say what it accepts."""
    node = node or schema
    if "$ref" in node:
        node = node | schema["definitions"][node["$ref"].removeprefix("#/definitions/")]
    found = {path: {keyword: node[keyword] for keyword in COMPARED if keyword in node}}
    for name, child in node.get("properties", {}).items():
        found |= shapes(schema, child, f"{path}/{name}")
    if "items" in node:
        found |= shapes(schema, node["items"], f"{path}/*")
    return found


def names(pointers):
    return {pointer.removeprefix("/properties/") for pointer in pointers}


def test_it_is_the_native_shape_plus_our_properties():
    expected = shapes(NATIVE)
    # The API has NONE, and returns it.
    expected["/PropagateTags"]["enum"] = [*expected["/PropagateTags"]["enum"], "NONE"]
    assert OURS["properties"].keys() - NATIVE["properties"].keys() == ADDED
    native_part = OURS | {"properties": {name: OURS["properties"][name] for name in OURS["properties"].keys() - ADDED}}
    assert shapes(native_part) == expected


@pytest.mark.parametrize(("name", "required"), [("Listener", {"Port", "Protocol"}), ("ListenerRule", {"ListenerArn"})])
def test_a_listener_and_a_rule_have_the_native_shape_plus_adoption(name, required):
    def accepted(schema, node):
        """We require what identifies one, and take a session's timeout as a number in both."""
        found = shapes(schema, node)
        found[""] = {"required": set(found[""]["required"]) | required}
        for path, keywords in found.items():
            for keyword in ("$ref", "additionalProperties", "patternProperties"):
                keywords.pop(keyword, None)
            if keywords.get("minLength") == 0 or keywords.get("minItems") == 0:
                keywords.pop("minLength", None), keywords.pop("minItems", None)
            if path.endswith("/SessionTimeout"):
                keywords["type"] = "integer"
        return found

    native = PROVIDER_SCHEMA_MANAGER.get_resource_schema(REGION, f"AWS::ElasticLoadBalancingV2::{name}").schema
    expected = accepted(native, native) | {"/AdoptExisting": {"type": "boolean"}}
    for attribute in names(native["readOnlyProperties"]):
        del expected[f"/{attribute}"]
    ours = json.loads((ROOT / "core/src/model/listeners.json").read_text())
    assert accepted(ours, ours["definitions"][name]) == expected


def test_attributes_are_the_native_ones():
    assert names(OURS["readOnlyProperties"]) == names(NATIVE["readOnlyProperties"])
    assert names(OURS["primaryIdentifier"]) == {"ServiceArn"}


def test_only_the_handler_decides_on_replacement():
    assert "createOnlyProperties" not in OURS
    replacing = NATIVE["createOnlyProperties"] + NATIVE["conditionalCreateOnlyProperties"]
    assert names(OURS["conditionalCreateOnlyProperties"]) == names(replacing)


def test_only_what_ecs_does_not_store_is_write_only():
    assert names(OURS["writeOnlyProperties"]) == ADDED | {"ForceNewDeployment"}


def test_only_placement_strategies_are_ordered():
    owners = [OURS, *OURS["definitions"].values()]
    lists = [(name, it) for owner in owners for name, it in owner["properties"].items() if it.get("type") == "array"]
    assert [name for name, it in lists if it.get("insertionOrder", True)] == ["PlacementStrategies"]


def test_it_fits_the_registry():
    assert SCHEMA.stat().st_size < 60 * 1024


def test_cfn_validate_accepts_it_without_a_warning(env, cfn_project):
    output = run(sys.executable, RUN_CFN, "validate", env=env, cwd=cfn_project)
    assert output.strip() == "Resource schema is valid."


ECS = "arn:aws:ecs:us-east-1:123456789012"
IAM = "arn:aws-us-gov:iam::123456789012"


@pytest.mark.parametrize(
    ("path", "written", "same", "different"),
    [
        ("Cluster", "prod", f"{ECS}:cluster/prod", f"{ECS}:cluster/prod-2"),
        ("Cluster", f"{ECS}:cluster/prod", f"{ECS}:cluster/prod", f"{ECS}:cluster/test"),
        ("Role", "ecs+lb", f"{IAM}:role/ecs+lb", f"{IAM}:role/my-ecs+lb"),
        ("Role", "lb", f"{IAM}:role/team/lb", f"{IAM}:role/lb/other"),
        ("Role", "/team/lb", f"{IAM}:role/team/lb", f"{IAM}:role/lb"),
        ("TaskDefinition", "web", f"{ECS}:task-definition/web:12", f"{ECS}:task-definition/web2:12"),
        ("TaskDefinition", "web:1", f"{ECS}:task-definition/web:1", f"{ECS}:task-definition/web:12"),
        ("TaskDefinition", f"{ECS}:task-definition/web", f"{ECS}:task-definition/web:3", f"{ECS}:task-definition/a:3"),
        ("PlatformVersion", "LATEST", "1.4.0", ""),
        ("PlatformVersion", "1.3.0", "1.3.0", "1.4.0"),
        ("PlacementStrategies/*/Field", {"Type": "binpack", "Field": "cpu"}, "CPU", "MEMORY"),
        ("PlacementStrategies/*/Field", {"Type": "binpack", "Field": "MEMORY"}, "memory", "cpu"),
        ("PlacementStrategies/*/Field", {"Type": "spread", "Field": "host"}, "instanceId", "HOST"),
    ],
)
def test_a_transform_hides_spelling_but_not_drift(path, written, same, different):
    """Drift detection evaluates each `$OR` alternative as JSONata, and matches the result as a pattern."""
    parent = written if isinstance(written, dict) else {path: written}
    alternatives = OURS["propertyTransform"][f"/properties/{path}"].split("$OR")
    patterns = [jsonata.Jsonata(alternative).evaluate(parent) for alternative in alternatives]
    assert any(re.fullmatch(pattern, same) for pattern in patterns)
    assert not any(re.fullmatch(pattern, different) for pattern in patterns)
