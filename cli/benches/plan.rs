//! How long `plan` takes as a template grows, from two YAML texts to the JSON report.
//!
//! Half the resources are services and half are task definitions, and the edit gives a new image to
//! one of them or, at worst, to all. With `--live`, every service has a generated name and a saved state.

use anyhow::{Result, ensure};
use ecs_delta::plan::Comparison;
use ecs_delta::template::{Source, Template};
use serde_json::{Value, json};
use std::hint::black_box;
use std::time::{Duration, Instant};

const RUNS: usize = 11;

fn template(resources: usize, edited: usize) -> String {
    let head = "\
Parameters:
  Stage: {Type: String, Default: prod}
  Subnets: {Type: 'List<AWS::EC2::Subnet::Id>'}
Conditions:
  IsProd: !Equals [!Ref Stage, prod]
Resources:
";
    let pair = |n| {
        let image = if n < edited { "shop:2" } else { "shop:1" };
        let controller = if n % 2 == 0 { "CODE_DEPLOY" } else { "ECS" };
        format!(
            "  Task{n}:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: !Sub ${{Stage}}-web-{n}
      Cpu: 256
      Memory: 512
      NetworkMode: awsvpc
      ContainerDefinitions:
        - Name: app
          Image: {image}
          PortMappings: [{{ContainerPort: 80}}]
          Environment:
            - {{Name: STAGE, Value: !Ref Stage}}
  Service{n}:
    Type: Delta::ECS::Service
    Properties:
      Cluster: !ImportValue cluster
      TaskDefinition: !Ref Task{n}
      DesiredCount: !If [IsProd, 4, 1]
      LaunchType: FARGATE
      DeploymentController: {{Type: {controller}}}
      NetworkConfiguration:
        AwsvpcConfiguration: {{Subnets: !Ref Subnets, SecurityGroups: [sg-{n}]}}
      LoadBalancers:
        - {{ContainerName: app, ContainerPort: 80, TargetGroupArn: !ImportValue blue-{n}}}
"
        )
    };
    head.to_owned() + &(0..resources / 2).map(pair).collect::<String>()
}

fn live(n: usize) -> Value {
    let (name, controller) = (format!("shop-Service{n}-1ABC"), if n.is_multiple_of(2) { "CODE_DEPLOY" } else { "ECS" });
    let prefix = "arn:aws:ecs:eu-west-1:111122223333";
    json!({
        "serviceName": name, "serviceArn": format!("{prefix}:service/shop/{name}"), "status": "ACTIVE",
        "clusterArn": format!("{prefix}:cluster/shop"), "taskDefinition": format!("prod-web-{n}:1"),
        "desiredCount": 7, "launchType": "FARGATE", "deploymentController": { "type": controller },
        "loadBalancers": [{ "containerName": "app", "containerPort": 80, "targetGroupArn": "blue" }],
    })
}

fn time(sources: &[Source; 2], edited: usize, saved: &[Value]) -> Result<Duration> {
    let began = Instant::now();
    let [before, after] = Template::parse_pair(sources)?;
    let report = Comparison::new(&before, &after).report_offline(saved)?;
    black_box(report.to_json().to_string());
    let took = began.elapsed();
    let planned = report.services.iter().filter(|service| service.restarts_tasks && service.calls.len() == 1);
    ensure!(planned.count() == edited, "not every edited service was planned");
    let matched = report.services.iter().filter(|service| !service.drift.is_empty());
    ensure!(matched.count() == saved.len(), "not every saved service was matched");
    Ok(took)
}

fn median_milliseconds(resources: usize, edited: usize, is_live: bool) -> Result<f64> {
    let saved: Vec<_> = (0..resources / 2).filter(|_| is_live).map(live).collect();
    let sources = [0, edited].map(|edited| Source::new("bench.yaml", &template(resources, edited)));
    let mut times = (0..RUNS).map(|_| time(&sources, edited, &saved)).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[RUNS / 2].as_secs_f64() * 1000.0)
}

fn main() -> Result<()> {
    println!("plan, median of {RUNS}\nresources   KiB  one service edited  all edited  one, with --live");
    for resources in [50, 500, 5000] {
        let median = |edited, is_live| median_milliseconds(resources, edited, is_live);
        let (one, all, live) = (median(1, false)?, median(resources / 2, false)?, median(1, true)?);
        let size = template(resources, 0).len() / 1024;
        println!("{resources:>9} {size:>5} {one:>16.1} ms {all:>8.1} ms {live:>14.1} ms");
    }
    Ok(())
}
