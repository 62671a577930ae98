//! The packaged handler and the peer, side by side as real processes, over TLS on loopback.

use crate::table;
use ecs_delta_tests::bootstrap::offline_environment;
use ecs_delta_tests::fixtures::{self, td};
use ecs_delta_tests::network::Fault;
use ecs_delta_tests::server::Tls;
use ecs_delta_tests::stack::{Form, Stack};
use ecs_delta_tests::world::World;
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use tokio::io::{AsyncBufReadExt, BufReader};

const RUNS: usize = 21;
const PEER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/peer/node_modules/@cdklabs/cdk-ecs-codedeploy/assets/ecs-deployment-provider/on-event.lambda"
);
/// Calls the handler, says so, and stays until its memory has been read.
const PEER_DRIVER: &str = "require(process.argv[1]).handler(JSON.parse(process.argv[2]))\
                           .then(() => { console.log('done'); process.stdin.resume(); })";
const SYSTEM_BUNDLES: [&str; 2] = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

struct Trust {
    tls: Tls,
    /// Node adds this to its built-in roots.
    authority: PathBuf,
    /// The system's roots and the authority, so that the handler reads a store of real size.
    bundle: PathBuf,
}

struct Sample {
    milliseconds: f64,
    mebibytes: f64,
}

#[tokio::main]
pub async fn run(bootstrap: &Path, zip: &Path) {
    let tls = Tls::generate();
    let roots = SYSTEM_BUNDLES
        .iter()
        .find_map(|path| std::fs::read_to_string(path).ok())
        .expect("the system has a trust store");
    let [authority, bundle] = ["authority", "bundle"].map(|name| bootstrap.with_file_name(format!("bench-{name}.pem")));
    std::fs::write(&authority, &tls.authority_pem).unwrap();
    std::fs::write(&bundle, roots + &tls.authority_pem).unwrap();
    let trust = Trust { tls, authority, bundle };

    let (mut ours, mut peers) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        ours.push(run_ours(&trust, bootstrap).await);
        peers.push(run_peer(&trust).await);
    }
    let [our_time, peer_time] = [&ours, &peers].map(|samples| median(samples, |sample| sample.milliseconds));
    let [our_memory, peer_memory] = [&ours, &peers].map(|samples| median(samples, |sample| sample.mebibytes));
    let megabytes = std::fs::metadata(zip).expect("`make package` has run").len() as f64 / 1e6;
    table(
        &format!("Start-up, memory and size (wall clock; medians of {RUNS} alternating runs)"),
        &["Measure", "ecs-delta", "Peer", "Ratio"],
    );
    let ratio = peer_time / our_time;
    println!("| exec to first AWS call | {our_time:.1} ms | {peer_time:.0} ms | {ratio:.1} |");
    let ratio = peer_memory / our_memory;
    println!("| peak memory | {our_memory:.1} MiB | {peer_memory:.1} MiB | {ratio:.1} |");
    println!("| `dist/handler.zip` | {megabytes:.2} MB | | |");
}

fn median(samples: &[Sample], figure: fn(&Sample) -> f64) -> f64 {
    let mut figures: Vec<f64> = samples.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// A CodeDeploy service whose deployments end at once, and when its first call arrives.
async fn stage(trust: &Trust) -> (World, String, Arc<OnceLock<Instant>>) {
    let world = World::on_loopback(Some(trust.tls.clone())).await.with_shop();
    world.control(json!({ "Timing": { "start": 0, "healthy": 0, "drain": 0, "hook": 0, "settle": 0 } }));
    let arn = world.start_unmarked(&fixtures::code_deploy());
    world.add_group(json!({}));
    world.register("app:2");
    let first_call = Arc::new(OnceLock::new());
    let noted = first_call.clone();
    world.inject(move |_, _| {
        noted.get_or_init(Instant::now);
        Fault::None
    });
    (world, arn, first_call)
}

fn sample(began: Instant, first_call: &OnceLock<Instant>, process: Option<u32>) -> Sample {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", process.unwrap())).expect("this benchmark needs Linux");
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    Sample {
        milliseconds: (*first_call.get().unwrap() - began).as_secs_f64() * 1000.0,
        mebibytes: peak.unwrap() / 1024.0,
    }
}

/// A whole update, from Lambda's runtime API to the answer.
async fn run_ours(trust: &Trust, bootstrap: &Path) -> Sample {
    let (world, arn, first_call) = stage(trust).await;
    let mut stack = Stack::new(&world, Form::Custom, "shop");
    (stack.physical_id, stack.properties) = (arn, fixtures::code_deploy());
    let event = stack.begin_update(&json!({ "TaskDefinition": td(2) }));
    let began = Instant::now();
    let process = world.start_binary(bootstrap, vec![("SSL_CERT_FILE", trust.bundle.display().to_string())]).await;
    stack.send(event, None).await.ok().called(&["CreateDeployment"]);
    sample(began, &first_call, process.id())
}

/// Only the peer's first function, and without Lambda's Node runtime, both of which favour it.
async fn run_peer(trust: &Trust) -> Sample {
    let (world, _, first_call) = stage(trust).await;
    let properties = json!({
        "applicationName": "shop",
        "deploymentGroupName": fixtures::SERVICE,
        "revisionAppSpecContent": world.appspec_for(&td(2)).to_string(),
    });
    let event = json!({ "RequestType": "Update", "ResourceProperties": properties });
    let mut node = tokio::process::Command::new("node");
    node.args(["-e", PEER_DRIVER, PEER, &event.to_string()]).env_clear().envs(offline_environment(&world.endpoint));
    node.env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("NODE_EXTRA_CA_CERTS", &trust.authority)
        .env("NODE_NO_WARNINGS", "1");
    let began = Instant::now();
    let mut child = node.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().expect("node starts");
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    while lines.next_line().await.unwrap().expect("the peer's handler succeeds") != "done" {}
    assert_eq!(world.deployments().len(), 1);
    sample(began, &first_call, child.id())
}
