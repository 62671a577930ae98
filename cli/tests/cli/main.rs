//! The `ecs-delta` binary, run as people run it.

mod containers;
mod expressions;
mod files;
mod health;
mod install;
mod kept_images;
mod leave_code_deploy;
mod listeners;
mod migrate;
mod nested;
mod on_call;
mod parameters;
mod parity;
mod plan;
mod preflight;
mod shop;
mod status;
mod waits;

use ecs_delta_handler::json::JsonExt;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};

const BINARY: &str = env!("CARGO_BIN_EXE_ecs-delta");

/// A working directory that goes away with the test.
struct Folder(PathBuf);

impl Folder {
    fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("cli-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.0.join(name).parent().unwrap()).unwrap();
        fs::write(self.0.join(name), content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    /// With no Region or credentials, nothing can reach AWS.
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(&self.0).env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
        command.envs([("AWS_CONFIG_FILE", "/dev/null"), ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")]);
        command
    }

    fn run(&self, arguments: &[&str]) -> Run {
        self.command(arguments).output().unwrap().into()
    }

    fn plan(&self, before: &str, after: &str, flags: &[&str]) -> Run {
        self.run(&[&["plan", "--before", before, "--after", after], flags].concat())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

#[derive(Debug)]
struct Run {
    code: Option<i32>,
    out: String,
    err: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), out, err }
    }
}

impl Run {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn says(self, fragments: &[&str]) -> Self {
        for fragment in fragments {
            assert!(
                self.out.contains(fragment) || self.err.contains(fragment),
                "no {fragment:?} in:\n{}{}",
                self.out,
                self.err
            );
        }
        self
    }

    #[track_caller]
    fn omits(self, fragments: &[&str]) -> Self {
        for fragment in fragments {
            assert!(
                !self.out.contains(fragment) && !self.err.contains(fragment),
                "{fragment:?} in:\n{}{}",
                self.out,
                self.err
            );
        }
        self
    }

    /// One service of a `--json` plan.
    #[track_caller]
    fn service(&self, id: &str) -> Value {
        let plan: Value = serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"));
        let service = plan["services"].items().iter().find(|service| service["logicalId"] == id);
        service.unwrap_or_else(|| panic!("no {id} in {}", self.out)).clone()
    }
}

fn plan(before: &str, after: &str, flags: &[&str]) -> Run {
    Folder::new().with("old.yaml", before).with("new.yaml", after).plan("old.yaml", "new.yaml", flags)
}

#[track_caller]
fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "no {old:?} to edit");
    text.replace(old, new)
}

const SHOP: &str = "\
Parameters:
  Image: {Type: String, Default: 'shop:1'}
Resources:
  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: web
      ContainerDefinitions: [{Name: app, Image: !Ref Image, PortMappings: [{ContainerPort: 80}]}]
  Web:
    Type: Custom::EcsService
    Properties:
      ServiceToken: !ImportValue ecs-delta-service-token
      Cluster: shop
      ServiceName: web
      TaskDefinition: !Ref Task
      DesiredCount: 2
      LaunchType: FARGATE
      EnableExecuteCommand: true
      NetworkConfiguration:
        AwsvpcConfiguration: {Subnets: [subnet-a], AssignPublicIp: ENABLED}
";

#[test]
fn every_command_has_examples_and_every_shell_has_completions() {
    let folder = Folder::new();
    for command in ["plan", "migrate", "status", "approve", "finish", "abort", "completions"] {
        folder.run(&[command, "--help"]).exits(0).says(&["Examples:", &format!("ecs-delta {command} ")]);
    }
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        folder.run(&["completions", shell]).exits(0).says(&["detailed-exitcode", "migrate"]);
    }
}

#[test]
fn a_usage_error_is_not_mistaken_for_changes() {
    Folder::new().run(&["plan", "--after", "new.yaml", "--detailed-exitcode"]).exits(1).says(&["--before"]);
}

#[test]
fn a_missing_region_is_named() {
    Folder::new().run(&["status", "--cluster", "shop", "--service", "web"]).exits(1).says(&["--region"]);
}
