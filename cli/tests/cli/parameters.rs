//! Parameter values as people pass them.

use crate::{Folder, Run, SHOP, edited};
use serde_json::{Value, json};

/// Tags show what the parameters `A` and `B` came to.
fn planned(files: &[(&str, &str)], flags: &[&str]) -> Run {
    let declared = "Parameters:\n  A: {Type: String, Default: a}\n  B: {Type: String, Default: b}\n";
    let before = edited(SHOP, "Parameters:\n", declared);
    let constraint = |name| format!("{{Type: memberOf, Expression: !Sub '{name} ${{{name}}}'}}");
    let after = format!("{before}      PlacementConstraints: [{}, {}]\n", constraint("A"), constraint("B"));
    let [before, after] = [before, after].map(|it| edited(&it, "FARGATE", "EC2"));
    let folder = Folder::new().with("old", before).with("new", after);
    files.iter().fold(folder, |it, (name, text)| it.with(name, text)).plan("old", "new", &[flags, &["--json"]].concat())
}

#[track_caller]
fn values(run: Run) -> Value {
    let call = &run.exits(0).service("Web")["calls"][0]["input"];
    call["placementConstraints"].as_array().unwrap().iter().map(|it| &it["expression"].as_str().unwrap()[2..]).collect()
}

fn from_file(name: &str, text: &str) -> Run {
    planned(&[(name, text)], &["--parameters", name])
}

#[test]
fn an_argument_is_read_as_the_aws_cli_and_sam_read_it() {
    for (argument, expected) in [
        (r"ParameterKey=A,ParameterValue=s-3\,s-4", ["s-3,s-4", "b"]),
        (r#"ParameterKey=A,ParameterValue="s-3,s-4""#, ["s-3,s-4", "b"]),
        ("ParameterKey=A,ParameterValue='x y'", ["x y", "b"]),
        ("ParameterKey=A,ParameterValue=x,y", ["x,y", "b"]),
        ("ParameterValue=x=y,ParameterKey=A", ["x=y", "b"]),
        ("ParameterKey=A,ParameterValue=x,UsePreviousValue=false", ["x", "b"]),
        ("ParameterKey=A,UsePreviousValue=true ParameterKey=B,ParameterValue=2", ["a", "2"]),
        ("ParameterKey=A,ParameterValue=1 ParameterKey=B,ParameterValue=2", ["1", "2"]),
        ("A=1 B=2", ["1", "2"]),
        (r#"A="x y" B='z'"#, ["x y", "z"]),
        (r#"A="1 B=2""#, ["1 B=2", "b"]),
        (r#"A="say \"x\"" B=x\ y"#, [r#"say "x""#, "x y"]),
        ("A=-Xmx1g -Dmode=fast # all", ["-Xmx1g -Dmode=fast # all", "b"]),
        (r#"A={"k": "v w"}"#, [r#"{"k": "v w"}"#, "b"]),
    ] {
        assert_eq!(values(planned(&[], &["--parameter", argument])), json!(expected), "{argument}");
    }
}

#[test]
fn an_argument_that_could_mean_two_things_is_refused_with_the_cause_and_without_its_value() {
    for (argument, cause) in [
        ("A=hunter2 C=2", "declares no parameter C"),
        ("A=hunter2 x B=2", "B= may start another parameter"),
        ("ParameterKey=A,ParameterValue=\"hunter2", "not closed"),
        ("ParameterKey=A,ParameterValue=hunter2,ParameterKey=B,ParameterValue=2", "comes twice"),
        ("ParameterKey=A,ParameterValue=hunter2,UsePreviousValue=true", "either"),
        ("A=hunter2,B=2", "B= may start another parameter"),
        ("ParameterKey=A,ParameterValue=hunter2 B=2", "B= may start another parameter"),
        ("C='hunter2' D=2", "--parameter C, D"),
    ] {
        planned(&[], &["--parameter", argument]).exits(1).says(&[cause]).omits(&["hunter2"]);
    }
}

#[test]
fn the_usual_parameter_files_are_read() {
    for file in [
        r#"[{"ParameterKey": "A", "ParameterValue": "x,y"}, {"ParameterKey": "Image", "UsePreviousValue": true}]"#,
        r#"[{"parameterKey": "A", "parameterValue": "x,y"}]"#,
        r#"{"ParameterKey": "A", "ParameterValue": "x,y"}"#,
        r#"["A=x,y"]"#,
        r#"{"Parameters": {"A": "x,y"}, "Tags": {"team": "a"}}"#,
        r#"{"Stacks": [{"StackName": "shop", "Parameters": [{"ParameterKey": "A", "ParameterValue": "x,y"}]}]}"#,
        r#"{"A": ["x", "y"], "Other": 1}"#,
        "template-file-path: app.yaml\nparameters:\n  A: x,y\n",
        "\u{feff}# production\r\nA = \"x,y\"\r\n\r\n",
        "Image=shop:1\rA=x,y # two of them\r",
        "export Image=shop:1\nexport A='x,y'\n",
        "Image=shop:1 A=x,y\n",
        "export A=x,y;\n",
        "ParameterKey=A,ParameterValue=x,y # two\n",
        "Image=shop:1 \\\n  A=\"x,y\"\n",
        "ParameterKey=A,ParameterValue=x\\,y",
    ] {
        assert_eq!(values(from_file("values", file)), json!(["x,y", "b"]), "{file}");
        let overridden = planned(&[("values", file)], &["--parameters", "file://values", "--parameter", "A=z"]);
        assert_eq!(values(overridden), json!(["z", "b"]));
    }
    for file in
        [r#"{"Tags": {"A": "x"}}"#, r#"{"StackPolicy": {"Statement": []}}"#, "template-file-path: a\nparameters:\n"]
    {
        assert_eq!(values(from_file("values", file).omits(&["ignored"])), json!(["a", "b"]), "{file}");
    }
}

#[test]
fn a_file_that_cannot_be_read_one_way_gets_its_line_and_cause() {
    for (file, cause) in [
        ("Image=a\nImage b\n", "line 2: expected KEY=VALUE"),
        ("A=1\nB=2 C=3\n", "line 2: the template declares no parameter C"),
        ("export A=$GIT_SHA\n", "line 1: only a shell knows the value of A"),
        ("- a=b\n- {Key: c}\n", "line 2: expected ParameterKey"),
        ("- {ParameterKey: Image, ParameterValue: null}", "line 1: expected ParameterKey"),
        (r#"{"A": "x", "Tags": {"team": "a"}}"#, "put it under Parameters"),
        (r#"{"A": 3, "Parameters": {"B": "x"}}"#, "A would not be read here"),
        ("A=\"first\nsecond==\"\n", "line 1: the quote in the value of A is not closed"),
        (r#"{"Stacks": [{}, {}]}"#, "expected one stack"),
    ] {
        from_file("values", file).exits(1).says(&[cause]);
    }
}

#[test]
fn every_parameter_that_the_template_does_not_declare_is_named() {
    let names: Vec<_> = (10..30).map(|n| format!("Unknown{n}")).collect();
    let file: String = names.iter().map(|name| format!("{name}=1\n")).collect();
    from_file("values", &file).exits(0).says(&[&names.join(", ")]);
}

const TOML: &str = r#"version = 0.1
[default.deploy.parameters]
stack_name = "shop"
parameter_overrides = "A=\"x y\" B=2"
[prod.global.parameters]
parameter_overrides = ["A=1", "file://more.yaml"]
[test.global.parameters]
parameter_overrides = "A=1"
[test.deploy.parameters]
parameter_overrides = "ParameterKey=B,ParameterValue=2"
"#;

#[test]
fn a_samconfig_gives_what_sam_deploy_would_pass() {
    let files = [("samconfig.toml", TOML), ("more.yaml", "B: [x, y]\n")];
    assert_eq!(values(from_file("samconfig.toml", TOML)), json!(["x y", "2"]));
    assert_eq!(values(planned(&files, &["--config-env", "prod"])), json!(["1", "x,y"]));
    assert_eq!(values(planned(&files, &["--config-env", "test"])), json!(["a", "2"]));
    let yaml =
        "version: 0.1\nprod:\n  deploy:\n    parameters:\n      parameter_overrides:\n        - A=1\n        - B: 2\n";
    assert_eq!(
        values(planned(&[("sam.yaml", yaml)], &["--parameters", "sam.yaml", "--config-env", "prod"])),
        json!(["1", "2"])
    );

    from_file("samconfig.yaml", yaml).exits(1).says(&["no environment default", "one of: prod"]);
    from_file("samconfig.toml", "[default\nA = \"hunter2\"")
        .exits(1)
        .says(&["line 1: invalid TOML"])
        .omits(&["hunter2"]);
    from_file("samconfig.toml", &TOML.replace("B=2", "B=2 3")).exits(1).says(&["in quotes"]);
    planned(&[files[0], ("more.yaml", "$include: file://more.yaml")], &["--config-env", "prod"])
        .exits(1)
        .says(&["includes itself"]);
    planned(&[], &["--config-env", "prod"]).exits(1).says(&["no samconfig"]);
    planned(&[("values", "A=1")], &["--parameters", "values", "--config-env", "prod"]).exits(1).says(&["is none"]);
}

#[test]
fn no_word_of_a_no_echo_value_is_taken_for_a_name() {
    let template = edited(SHOP, "Parameters:\n", "Parameters:\n  Key: {Type: String, NoEcho: true}\n");
    crate::plan(&template, &template, &["--parameter", "Key=correct horse=battery"]).exits(1).omits(&["horse"]);
}

#[test]
fn each_checkout_has_its_own_samconfig() {
    let config = |overrides: &str| format!("[prod.deploy.parameters]\nparameter_overrides = '{overrides}'\n");
    for old in ["Image=shop:1", ""] {
        let folder = Folder::new().with("main/app.yaml", SHOP).with("pr/app.yaml", SHOP);
        let folder = folder.with("main/samconfig.toml", config(old)).with("pr/samconfig.toml", config("Image=shop:2"));
        folder.plan("main/app.yaml", "pr/app.yaml", &["--config-env", "prod"]).says(&["image shop:1 → 2"]);
        let flags = ["--parameter", "Image=shop:2", "--before-parameters", "old.json"];
        folder
            .with("old.json", "[]")
            .plan("main/app.yaml", "pr/app.yaml", &flags)
            .says(&["had their new values: Image"]);
    }
    from_file("samconfig.toml", "").exits(1).says(&["has no section"]);
}
