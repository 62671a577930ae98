//! Why a release is failing, in a sentence: for stack events and for `ecs-delta status`.

use crate::arn::name_of;
use crate::aws::Api;
use crate::json::{JsonExt, shorten};
use crate::secrets::Secrets;
use crate::seen::{Seen, Step};
use crate::time::Seconds;
use crate::view::{Deployment, DeploymentStatus, Fleet, Live, RolloutRecord, StepStatus, Target};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// How many pages of stopped tasks are read, at 100 a page.
const PAGES: usize = 20;
/// Twice what a listing holds, so that one that lags does not make a task count again.
const MOST_SEEN: usize = 2 * PAGES * 100;

/// The failed tasks of one deployment, counted across polls: ECS forgets stopped tasks after an hour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Casualties {
    pub count: i64,
    latest: Option<Casualty>,
    /// The tails of the ids of the tasks looked at already.
    seen: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Casualty {
    cause: String,
    task: String,
    task_definition: String,
    /// The container whose logs say more.
    container: Option<String>,
    at: Seconds,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogPlace {
    pub group: String,
    /// None without a prefix: the stream is then named by Docker's id of the container.
    pub stream: Option<String>,
    pub region: Option<String>,
}

/// Which stopped tasks count.
pub struct Suspects<'a> {
    pub cluster: &'a str,
    pub service: &'a str,
    /// Deployment or task set ids, as in a task's `startedBy`, or failing those a `family:revision`.
    pub started_by: &'a [&'a str],
    /// Earlier failures are another release's.
    pub since: Seconds,
}

fn tail(task_arn: &str) -> String {
    task_arn[task_arn.floor_char_boundary(task_arn.len().saturating_sub(12))..].into()
}

/// The ARNs of a service's stopped tasks; None if they cannot be listed.
pub fn stopped_tasks(seen: &Seen, cluster: &str, service: &str) -> Step<Option<Vec<String>>> {
    let mut input = json!({ "cluster": cluster, "serviceName": service, "desiredStatus": "STOPPED" });
    let mut arns = Vec::new();
    for _ in 0..PAGES {
        let Some(page) = seen.look_up(Api::ListTasks, input.clone())? else { return Ok(None) };
        arns.extend(page["taskArns"].items().iter().map(|arn| arn.text().to_owned()));
        let Some(token) = page["nextToken"].some_text() else { break };
        input["nextToken"] = token.into();
    }
    Ok(Some(arns))
}

impl Casualties {
    pub fn has_news(&self, stopped: &[String]) -> bool {
        stopped.iter().any(|arn| !self.seen.contains(&tail(arn)))
    }

    /// Looks at the stopped tasks that are new. False if they cannot be described.
    pub fn update(&mut self, seen: &Seen, secrets: &Secrets, suspects: &Suspects, stopped: &[String]) -> Step<bool> {
        self.forget_unlisted(stopped);
        let new: Vec<&String> = stopped.iter().filter(|arn| !self.seen.contains(&tail(arn))).collect();
        for batch in new.chunks(100) {
            let Some(reply) =
                seen.look_up(Api::DescribeTasks, json!({ "cluster": suspects.cluster, "tasks": batch }))?
            else {
                return Ok(false);
            };
            // A read that lags may not give the reason yet; such a task is looked at again.
            for task in reply["tasks"]
                .items()
                .iter()
                .filter(|task| !task["stoppedReason"].is_blank() || !task["stopCode"].is_blank())
            {
                if self.seen.insert(tail(task["taskArn"].text())) {
                    self.consider(secrets, suspects, task);
                }
            }
        }
        Ok(true)
    }

    /// A crash loop may run for 36 hours, and all of this travels in the callback context.
    fn forget_unlisted(&mut self, stopped: &[String]) {
        if self.seen.len() > MOST_SEEN {
            self.seen = &self.seen & &stopped.iter().map(|arn| tail(arn)).collect();
        }
    }

    fn consider(&mut self, secrets: &Secrets, suspects: &Suspects, task: &Value) {
        let at = ["stoppingAt", "stoppedAt"].iter().find_map(|field| task[field].as_f64()).unwrap_or(suspects.since);
        let origins = [task["startedBy"].text(), name_of(task["taskDefinitionArn"].text())];
        if !origins.iter().any(|origin| suspects.started_by.contains(origin)) || at < suspects.since {
            return;
        }
        let Some((cause, container)) = cause_of(task) else { return };
        self.count += 1;
        if self.latest.as_ref().is_none_or(|latest| at >= latest.at) {
            let (task, task_definition) =
                (name_of(task["taskArn"].text()).into(), task["taskDefinitionArn"].text().into());
            self.latest =
                Some(Casualty { cause: shorten(&secrets.scrub(&cause), 400), task, task_definition, container, at });
        }
    }

    /// `web:42 failed 5 times: container "app" exited 137 (OutOfMemoryError); logs /ecs/web app/app/3f2a.`
    pub fn describe(&self, seen: &Seen) -> Step<Option<String>> {
        let Some(latest) = &self.latest else { return Ok(None) };
        let times = if self.count == 1 { "once".into() } else { format!("{} times", self.count) };
        let logs = self.logs(seen)?.map(|logs| match logs.stream {
            Some(stream) => format!("; logs {} {stream}", logs.group),
            None => format!("; logs {}", logs.group),
        });
        let (runs, cause) = (name_of(&latest.task_definition), latest.cause.trim_end_matches('.'));
        Ok(Some(format!("{runs} failed {times}: {cause}{}.", logs.unwrap_or_default())))
    }

    /// Where the container to blame for the latest failure has logged.
    pub fn logs(&self, seen: &Seen) -> Step<Option<LogPlace>> {
        let Some(latest) = self.latest.as_ref().filter(|latest| latest.container.is_some()) else { return Ok(None) };
        let reply = seen.look_up(Api::DescribeTaskDefinition, json!({ "taskDefinition": latest.task_definition }))?;
        Ok(reply.and_then(|reply| log_place(reply, latest)))
    }

    pub fn latest_at(&self) -> Option<Seconds> {
        self.latest.as_ref().map(|latest| latest.at)
    }
}

/// The cause and the container to blame. None for Spot interruptions, scale-in and manual stops.
fn cause_of(task: &Value) -> Option<(String, Option<String>)> {
    let reason = task["stoppedReason"].text();
    let containers = task["containers"].items();
    let name = |container: &Value| container["name"].text().to_owned();
    if reason.to_lowercase().contains("health check") {
        let unhealthy = containers.iter().find(|container| container["healthStatus"] == "UNHEALTHY");
        return Some((reason.into(), unhealthy.or(containers.first()).map(name)));
    }
    match task["stopCode"].text() {
        "TaskFailedToStart" => {
            let detail = containers
                .iter()
                .find_map(|container| container["reason"].some_text())
                .filter(|_| !reason.contains("Error"));
            Some((detail.unwrap_or(reason).into(), None))
        }
        "EssentialContainerExited" => {
            // ECS stops the other containers with a signal (137, 143), so an exit of its own tells more.
            let telling = |container: &&Value| {
                (
                    !container["reason"].is_blank(),
                    !matches!(container["exitCode"].int(), 0 | 137 | 143),
                    container["exitCode"].int() != 0,
                )
            };
            let Some(container) =
                containers.iter().rev().filter(|container| container["exitCode"].is_number()).max_by_key(telling)
            else {
                return Some((reason.into(), containers.first().map(name)));
            };
            let detail = container["reason"]
                .some_text()
                .map(|reason| format!(" ({})", reason.split(": ").next().unwrap_or(reason)));
            Some((
                format!(
                    "container {} exited {}{}",
                    container["name"],
                    container["exitCode"],
                    detail.unwrap_or_default()
                ),
                Some(name(container)),
            ))
        }
        _ => None,
    }
}

/// The awslogs group and stream. No other driver's options are ever shown.
fn log_place(reply: &Value, casualty: &Casualty) -> Option<LogPlace> {
    let container = casualty.container.as_deref()?;
    let definition = reply["taskDefinition"]["containerDefinitions"]
        .items()
        .iter()
        .find(|definition| definition["name"] == container)?;
    let logging = Some(&definition["logConfiguration"]).filter(|logging| logging["logDriver"] == "awslogs")?;
    let option = |name: &str| logging["options"][name].some_text();
    Some(LogPlace {
        group: option("awslogs-group")?.into(),
        stream: option("awslogs-stream-prefix").map(|prefix| format!("{prefix}/{container}/{}", casualty.task)),
        region: option("awslogs-region").map(String::from),
    })
}

/// The newest service event since a moment that reports trouble, such as no room for a task.
pub fn troubling_event(secrets: &Secrets, live: &Live, since: Seconds) -> Option<String> {
    const TROUBLE: [&str; 5] = ["unable to", "unhealthy", "failed", "insufficient", "limit"];
    let recent = live.events().filter(|event| event.at.is_none_or(|at| at >= since));
    let troubling = recent.filter(|event| TROUBLE.iter().any(|word| event.message.to_lowercase().contains(word)));
    let event = troubling.min_by_key(|event| is_verdict(event.message))?;
    Some(sentence(&shorten(&secrets.scrub(event.message), 400)))
}

/// Whether a service event only says that a deployment failed. An earlier one may have the cause.
pub fn is_verdict(event: &str) -> bool {
    ["deployment failed", "unable to consistently start"].iter().any(|words| event.contains(words))
}

/// ECS's verdict on a deployment, from its record or its entry in DescribeServices.
pub fn ecs_verdict(secrets: &Secrets, record: Option<&RolloutRecord>, fleet: Option<Fleet>) -> Option<String> {
    let reason = record.and_then(|record| record.status_reason.as_deref()).filter(|reason| !reason.is_empty());
    let reason = reason.or(fleet.and_then(Fleet::failure_reason));
    let alarms = record.map(RolloutRecord::triggered_alarms).filter(|alarms| !alarms.is_empty());
    let alarms = alarms.map(|alarms| format!("Alarm {} fired.", alarms.join(", ")));
    let hook = record.and_then(|record| record.hook(&["FAILED", "TIMED_OUT"])).map(|hook| {
        format!("Lifecycle hook {} ended as {}.", hook.target_arn.as_ref().unwrap_or(&hook.hook_id), hook.status)
    });
    join([alarms, hook, reason.map(|reason| sentence(&secrets.scrub(reason)))])
}

/// CodeDeploy's verdict on a deployment that failed or was stopped, with the hook to blame.
pub fn code_deploy_verdict(secrets: &Secrets, deployment: &Deployment, target: Option<&Target>) -> String {
    let mut events = target.into_iter().flat_map(|target| &target.lifecycle_events);
    let failed = events.find(|event| event.status == StepStatus::Failed);
    let hook = failed.filter(|event| !matches!(&*event.name, "Install" | "AllowTraffic" | "AllowTestTraffic"));
    let detail = |text: Option<&str>, most| text.map(|text| format!(": {}", shorten(text, most))).unwrap_or_default();
    let hook = hook.map(|event| sentence(&format!("The {} hook failed{}", event.name, detail(event.message(), 200))));
    let ended = if deployment.status == DeploymentStatus::Stopped { "was stopped" } else { "failed" };
    let error = detail(deployment.error(), 400);
    let verdict = sentence(&format!("CodeDeploy deployment {} {ended}{error}", deployment.id));
    secrets.scrub(&join([hook, Some(verdict)]).unwrap_or_default())
}

fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end().trim_end_matches('.'))
}

/// The sentences that there are, in order.
pub fn join(sentences: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    sentences.into_iter().flatten().reduce(|all, next| format!("{all} {next}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tasks(numbers: std::ops::Range<usize>) -> Vec<String> {
        numbers.map(|number| format!("arn:aws:ecs:us-east-1:123456789012:task/shop/{number:032x}")).collect()
    }

    fn having_seen(tasks: &[String]) -> Casualties {
        Casualties { count: 7, seen: tasks.iter().map(|arn| tail(arn)).collect(), latest: None }
    }

    #[test]
    fn a_long_crash_loop_forgets_the_tasks_that_ecs_has_forgotten_and_keeps_its_count() {
        let listed = tasks(4000..5000);
        let mut casualties = having_seen(&tasks(0..4500));
        casualties.forget_unlisted(&listed);
        assert_eq!(casualties, having_seen(&listed[..500]));
    }

    #[test]
    fn a_listing_that_lags_does_not_make_a_task_news_again() {
        let listed = tasks(0..2000);
        let mut casualties = having_seen(&listed);
        casualties.forget_unlisted(&[]);
        assert!(!casualties.has_news(&listed));
    }
}
