"""The Action's script, with the real `ecs-delta` and a stand-in for GitHub."""

import json
import os
import re
from pathlib import Path

import pytest

from support import github as stand_in
from support import ministack
from support.github import BOT
from support.job import Job
from support.paths import ECS_DELTA, built

APP = "app.json"


def template(services=("Web",), **changes):
    properties = {"Cluster": "shop", "TaskDefinition": "web:1", "DesiredCount": {"Ref": "Count"}} | changes
    resources = {name: {"Type": "Delta::ECS::Service", "Properties": properties} for name in services}
    return json.dumps({"Parameters": {"Count": {"Type": "Number", "Default": 2}}, "Resources": resources})


OLD = {APP: template()}
SCALED = {APP: template(DesiredCount=3)}
EDITS = {
    "replace": ({APP: template(Cluster="other")}, "Web would be replaced."),
    "refuse": ({APP: template(DesiredCont=3)}, "Web would be refused."),
    "delete": ({APP: template(["Api"])}, "Web would be deleted."),
}


@pytest.fixture
def github():
    with stand_in.started() as running:
        yield running


@pytest.fixture
def job(github, env, tmp_path):
    return Job(github, env | {"PATH": f"{built(ECS_DELTA).parent}:{env['PATH']}"}, tmp_path)


def test_the_first_run_comments_and_the_next_updates_that_comment(job, github):
    job.pull_request(OLD, SCALED)
    result = job.run(after=APP)
    assert "| `DesiredCount` | `2` | `3` |" in github.only_body()
    assert github.only_body().endswith(result.summary)
    assert result.commands == []
    assert (result.outputs["has-changes"], result.outputs["comment-url"]) == ("true", github.comments[0]["html_url"])
    assert json.loads(Path(result.outputs["json-file"]).read_text())["services"][0]["action"] == "update"
    assert job.git("-C", job.workspace, "status", "--porcelain") == ""

    job.pull_request(OLD, OLD)
    assert job.run(after=APP).outputs["has-changes"] == "false"
    assert "plan: 1 unchanged" in github.only_body()
    assert job.event["pull_request"]["head"]["sha"] in github.only_body()


@pytest.mark.parametrize(("token", "login"), [("workflow", BOT), ("personal", "maintainer")])
def test_only_its_own_comment_is_updated_among_many_pages(job, github, token, login):
    job.pull_request(OLD, SCALED)
    job.run(after=APP, token=token)
    body = github.comments.pop()["body"]
    for author, text in [("visitor", body), ("other[bot]", body), (None, body), (login, f"Quoting:\n{body}")] * 75:
        github.add(author, text)
    others = [dict(it) for it in github.comments]

    job.run(after=APP, token=token)
    job.pull_request(OLD, OLD)
    job.run(after=APP, token=token)
    assert github.comments[:-1] == others
    assert "plan: 1 unchanged" in github.comments[-1]["body"]


def test_each_template_has_a_comment_unless_they_share_a_key(job, github):
    job.pull_request(OLD | {"other.json": template()}, SCALED)
    for key in ("", "--> `@all`"):
        job.run(after=APP, comment_key=key)
        job.run(after="other.json", comment_key=key)
    labels = [re.search(r"\n`(.*)` at ", it["body"])[1] for it in github.comments]
    assert labels == [APP, "other.json", "--> @all"]


def test_a_write_whose_answer_is_lost_makes_no_second_comment(job, github):
    job.pull_request(OLD, SCALED)
    github.lost_answers = 1
    assert job.run(after=APP).commands == []
    assert "plan: 1 to update" in github.only_body()


@pytest.mark.parametrize(
    ("count", "notice", "shown"), [(60, "the calls are left out", 60), (400, "only the headlines that fit", 250)]
)
def test_an_over_long_plan_loses_detail_before_it_loses_services(job, github, count, notice, shown):
    names = [f"Web{number:0200}" for number in range(count)]
    tags = [{"Key": f"key{number}", "Value": "é" * 200} for number in range(3)]
    job.pull_request({APP: template([])}, {APP: template(names, Tags=tags)})
    result = job.run(after=APP)
    body = github.only_body()
    assert f"plan: {count} to create" in body
    assert notice in body
    assert f"[The run]({github.url}/shop/app/actions/runs/42)" in body
    assert body.count("\n### ") >= shown
    assert "```" not in body
    assert body.count("<details>") == body.count("</details>")
    assert result.summary.count("**1. CreateService**") == count


def test_a_plan_too_long_for_the_summary_is_whole_in_the_log(job):
    tags = [{"Key": f"key{number}", "Value": "x" * 250} for number in range(40)]
    job.pull_request({APP: template([])}, {APP: template([f"Web{number}" for number in range(120)], Tags=tags)})
    result = job.run(after=APP)
    assert len(result.summary.encode()) <= 1024 * 1024 < len(result.log)
    assert "The step's log has all of it." in result.summary
    assert result.log.count("**1. CreateService**") == 120


@pytest.mark.parametrize(("token", "cause"), [("fork", "`pull-requests: write`"), ("expired", "401: Bad credentials")])
def test_a_token_that_cannot_comment_leaves_the_plan_in_the_summary(job, github, token, cause):
    job.pull_request(OLD, EDITS["replace"][0])
    result = job.run(after=APP, token=token)
    [warning] = result.commands
    assert warning.startswith("::warning ")
    assert cause in warning
    assert "plan: 1 to replace" in result.summary
    assert (github.comments, result.outputs["comment-url"]) == ([], "")
    job.run(after=APP, token=token, fail_on="replace", succeeds=False)


@pytest.mark.parametrize("action", EDITS)
def test_the_check_fails_on_what_it_is_told_to_and_still_comments(job, github, action):
    edit, reason = EDITS[action]
    job.pull_request(OLD, edit)
    assert job.run(after=APP, fail_on=action, succeeds=False).commands == [f"::error title=ecs-delta::{reason}"]
    assert "### `Web`" in github.only_body()
    job.run(after=APP, fail_on=", ".join(EDITS.keys() - {action}))
    job.run(after=APP, fail_on="nothing")
    job.run(after=APP, succeeds=action != "refuse")


def test_template_text_and_inputs_stay_text(job, github):
    text = "$(touch ran) `touch ran`\n::warning::one ##[warning]two\n### </details> @team ![x](y)"
    name = "--$(touch ran); 'a\".json"
    shadows = dict.fromkeys(("action.py", "json.py"), "open('ran', 'w')")
    job.pull_request({name: template()}, {name: template(PlatformVersion=text, Cluster={"Ref": "Count"})} | shadows)
    result = job.run(after=name, fail_on="nothing")
    assert "##[warning]two" in result.log
    assert result.commands == []
    assert not (job.workspace / "ran").exists()
    markup = re.sub(r"(?s)```json\n.*?\n```", "", github.only_body())
    assert "touch ran" in markup
    assert [it for it in ("@team", "![x]", "</details> ", "\n::") if it in markup] == []
    assert markup.count("\n### ") == 1


def test_a_failed_plan_replaces_the_earlier_one_and_keeps_its_error_in_the_log(job, github):
    job.pull_request(OLD, SCALED)
    job.run(after=APP)
    result = job.run(after=APP, fail_on="nothing", arguments="\n--live=50%.json\n", succeeds=False)
    [error] = result.commands
    assert "50%25" in error
    assert "plan: failed" in github.only_body()
    assert "50%" not in github.only_body()
    assert result.outputs["has-changes"] == ""


def test_the_base_is_what_the_pull_request_was_merged_into(job, github):
    root = {"Resources": {"Child": {"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": APP}}}}
    child = json.dumps(json.loads(template(DesiredCount=2)), indent=1)
    base = {"infra/root.json": json.dumps(root), f"infra/{APP}": child}
    head = {f"infra/{APP}": child.replace('"DesiredCount": 2', '"DesiredCount": 3')}
    job.pull_request(base, head, meanwhile={f"infra/{APP}": child.replace('"shop"', '"moved"')})
    job.run(after="infra/root.json", fail_on="replace")
    assert "### `Child/Web`" in github.only_body()
    assert "| `DesiredCount` | `2` | `3` |" in github.only_body()


def test_a_checkout_of_the_head_is_compared_with_the_base_of_the_event(job, github):
    job.pull_request(OLD, SCALED, checkout=["--branch=head"])
    job.run(after=APP)
    assert "| `DesiredCount` | `2` | `3` |" in github.only_body()


def test_a_new_template_creates_its_services(job, github):
    job.pull_request({}, OLD)
    job.run(after=APP)
    assert "plan: 1 to create" in github.only_body()


@pytest.mark.parametrize(
    ("name", "text", "inputs"),
    [
        ("prod.json", '["Count=N"]', {"parameters": "prod.json"}),
        ("samconfig.toml", '[prod.deploy.parameters]\nparameter_overrides = "Count=N"', {"config_env": "prod"}),
    ],
)
def test_an_edit_of_the_parameters_alone_is_planned(job, github, name, text, inputs):
    job.pull_request({f"infra/{APP}": template(), name: text.replace("N", "4")}, {name: text.replace("N", "5")})
    job.run(after=f"infra/{APP}", **inputs)
    assert "| `DesiredCount` | `4` | `5` |" in github.only_body()


def test_a_deployed_stack_can_be_the_old_side(job, github, env, sim, tmp_path):
    deployed = """
        Resources:
          Cluster: {Type: AWS::ECS::Cluster}
          Task:
            Type: AWS::ECS::TaskDefinition
            Properties: {Family: web, ContainerDefinitions: [{Name: web, Image: nginx, Memory: 512}]}
          Web:
            Type: AWS::ECS::Service
            Properties: {Cluster: !Ref Cluster, TaskDefinition: !Ref Task, DesiredCount: 1}
    """
    job.pull_request({}, {"app.yaml": deployed.replace("DesiredCount: 1", "DesiredCount: 3")})
    with ministack.started(env | {"AWS_ENDPOINT_URL_ECS": sim.url}, tmp_path) as aws:
        aws.cloudformation.create_stack(StackName="shop", TemplateBody=deployed)
        aws.settle("shop", "CREATE_COMPLETE")
        job.env |= {"AWS_ENDPOINT_URL": aws.url, "AWS_ENDPOINT_URL_ECS": sim.url}
        job.run(stack="shop", after="app.yaml")
    assert "| `DesiredCount` | `1` | `3` |" in github.only_body()


def test_another_event_gets_the_summary_alone(job, github):
    job.pull_request({"old.json": template()}, SCALED)
    job.event = {}
    assert "plan: 1 to update" in job.run(before="old.json", after=APP).summary
    assert "This event has no pull request" in job.run(after=APP, succeeds=False).log
    assert github.comments == []


@pytest.mark.parametrize(
    ("checkout", "cause"),
    [(["--branch=merge", "--depth=1"], "`fetch-depth: 2`"), (["--branch=main"], "neither the pull request's merge")],
)
def test_a_checkout_that_has_no_base_to_compare_with_is_named(job, checkout, cause):
    job.pull_request(OLD, SCALED, checkout=checkout)
    [error] = job.run(after=APP, succeeds=False).commands
    assert cause in error


def test_bad_inputs_are_named(job):
    job.pull_request(OLD, SCALED)
    (job.workspace / "generated.json").write_text(template())
    (job.workspace / "empty").mkdir()
    for inputs, cause in [
        ({"after": ""}, "Give `after`"),
        ({"after": "typo.json"}, "typo.json, which does not exist"),
        ({"after": "generated.json"}, "generated.json is not in git"),
        ({"before": APP, "stack": "shop"}, "not both"),
        ({"fail_on": "replacement"}, "`fail-on` is 'replacement'"),
        ({"fail_on": ""}, "`fail-on` is ''"),
        ({"arguments": "--colour"}, "unexpected argument '--colour'"),
        ({"package": "typo.whl"}, "typo.whl, which is no wheel"),
        ({"package": "empty"}, "pip could not install empty"),
    ]:
        [error] = job.run(**{"after": APP} | inputs, succeeds=False).commands
        assert cause in error

    folders = job.env["PATH"].split(os.pathsep)
    job.env["PATH"] = os.pathsep.join(it for it in folders if not Path(it, "ecs-delta").exists())
    assert "no ecs-delta on the PATH" in job.run(after=APP, succeeds=False).log
