//! One look at a service, as lines and as JSON.

use super::snapshot::{Snapshot, Verdict};
use crate::terminal::{BAD, BLUE, BOLD, DIM, GOOD, NOTABLE, paint, printable};
use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use ecs_delta_core::machine::{Bypass, Traffic};
use ecs_delta_handler::arn::target_group_name;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::{Fleet, Live};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub struct Report {
    pub live: Live,
    pub snapshot: Snapshot,
    pub traffic: Traffic,
    /// What is wrong with the tasks that serve, whatever became of the deployment.
    pub ailment: Option<String>,
    /// How to give the approval that is awaited.
    pub advice: Option<String>,
    /// By task definition, each container's name and image.
    pub images: BTreeMap<String, Vec<(String, String)>>,
    /// The last lines of the container that died last, made printable.
    pub log: Vec<String>,
}

impl Report {
    pub fn bypass(&self) -> Option<&Bypass> {
        if let Traffic::Astray(bypass) = &self.traffic { Some(bypass) } else { None }
    }

    /// Says so if the deployment's own tasks should be up, and cannot be trusted with the traffic.
    pub fn shortfall(&self) -> Option<String> {
        let Self { live, snapshot, .. } = self;
        let id = snapshot.deployment.as_str();
        let fleet =
            live.fleets().find(|it| it.id() == id || it.made_by() == Some(id)).filter(|_| !snapshot.is_before_tasks)?;
        let (running, wanted) = (fleet.running(), live.count_for(fleet));
        let is_short = running < wanted && (running == 0 || snapshot.diagnosis.is_some());
        is_short.then(|| format!("only {running} of the {wanted} tasks of {} are running", fleet.task_definition()))
    }

    pub fn is_failing(&self) -> bool {
        self.snapshot.verdict == Verdict::Failed || self.bypass().is_some() || self.ailment.is_some()
    }

    fn diagnoses(&self) -> impl Iterator<Item = String> {
        let bypass = self.bypass().map(|it| format!("Users get errors: {}. {}.", it.cause(), it.remedy()));
        [bypass, self.ailment.clone(), self.snapshot.diagnosis.clone()].into_iter().flatten()
    }

    fn began(&self) -> Option<String> {
        DateTime::from_secs(self.snapshot.began? as i64).fmt(Format::DateTime).ok()
    }

    /// Each line stands on its own, so that a log can take just those that changed.
    pub fn lines(&self, with_bar: bool) -> Vec<String> {
        let Self { live, snapshot, .. } = self;
        let line = |label: &str, text: String| format!("{} {text}", paint(DIM, format!("{label:<10}")));
        let (style, phase) = match snapshot.verdict {
            Verdict::Failed => (BAD, snapshot.phase.clone()),
            _ if self.is_failing() => (BAD, format!("{}, but the service is unhealthy", snapshot.phase)),
            Verdict::Running => (NOTABLE, snapshot.phase.clone()),
            Verdict::Succeeded => (GOOD, snapshot.phase.clone()),
        };
        let service = paint(BOLD, format!("{}/{}", live.cluster(), live.name()));
        let mut lines = vec![line("service", format!("{service} ({} controller)", live.controller()))];
        lines.extend((!snapshot.deployment.is_empty()).then(|| line("deployment", printable(&snapshot.deployment))));
        lines.extend(self.began().map(|began| line("began", began)));
        lines.push(line("phase", paint(style.bold(), phase)));
        lines.extend(self.advice.iter().map(|advice| line("approval", paint(NOTABLE, advice))));
        lines.extend(live.fleets().map(|fleet| line("tasks", printable(&tasks(fleet)))));
        for (definition, containers) in &self.images {
            let shown = containers.iter().map(|(name, image)| printable(&format!("{definition} {name}: {image}")));
            lines.extend(shown.map(|text| line("image", text)));
        }
        lines.extend(match (self.bypass(), snapshot.green_percent) {
            (Some(it), _) => {
                Some(line("traffic", paint(BAD, format!("on the idle group {}", target_group_name(&it.idle)))))
            }
            (None, green) => green.map(|percent| line("traffic", traffic(percent.clamp(0.0, 100.0), with_bar))),
        });
        lines.extend(snapshot.hooks.iter().map(|(name, state)| line("hook", printable(&format!("{name}: {state}")))));
        lines.extend(self.diagnoses().map(|diagnosis| line("diagnosis", paint(BAD, diagnosis))));
        lines.extend(self.log.iter().map(|text| line("log", text.clone())));
        lines
    }

    pub fn to_json(&self) -> Value {
        let Self { live, snapshot, .. } = self;
        let fleet = |fleet: Fleet| {
            let images = self.images.get(fleet.task_definition()).into_iter().flatten();
            json!({
                "taskDefinition": fleet.task_definition(), "isPrimary": fleet.is_primary(),
                "running": fleet.running(), "desired": fleet.desired(), "pending": fleet.0["pendingCount"].int(),
                "images": images.map(|(name, image)| (name.as_str(), image.as_str())).collect::<Value>(),
            })
        };
        let state = match snapshot.verdict {
            Verdict::Running => "running",
            Verdict::Succeeded => "succeeded",
            Verdict::Failed => "failed",
        };
        let hooks = snapshot.hooks.iter().map(|(name, state)| json!({ "name": name, "state": state }));
        json!({
            "cluster": live.cluster(), "service": live.name(), "controller": live.controller().to_string(),
            "ok": !self.is_failing(),
            "deployment": Some(&snapshot.deployment).filter(|id| !id.is_empty()),
            "state": state, "phase": snapshot.phase, "began": self.began(), "approval": self.advice,
            "greenPercent": snapshot.green_percent.filter(|_| self.bypass().is_none()),
            "tasks": live.fleets().map(fleet).collect::<Value>(), "hooks": hooks.collect::<Value>(),
            "diagnoses": self.diagnoses().collect::<Value>(), "log": self.log,
        })
    }
}

fn tasks(fleet: Fleet) -> String {
    let mut counts = format!("{} of {} running", fleet.running(), fleet.desired());
    for (field, word) in [("pendingCount", "pending"), ("failedTasks", "failed")] {
        counts.extend((fleet.0[field].int() > 0).then(|| format!(", {} {word}", fleet.0[field])));
    }
    format!("{} ({}): {counts}", fleet.task_definition(), fleet.0["status"].text().to_lowercase())
}

fn traffic(green: f64, with_bar: bool) -> String {
    const CELLS: usize = 30;
    let (blue_share, green_share) = (format!("blue {:.0}%", 100.0 - green), format!("green {green:.0}%"));
    if !with_bar {
        return format!("{blue_share}, {green_share}");
    }
    // A small canary still gets a cell. The two shades tell the sides apart without colour.
    let cells = (green / 100.0 * CELLS as f64).ceil() as usize;
    let blue = paint(BLUE, format!("{blue_share} {}", "░".repeat(CELLS - cells)));
    blue + &paint(GOOD, format!("{} {green_share}", "█".repeat(cells)))
}

#[cfg(test)]
mod tests {
    use super::traffic;

    #[test]
    fn the_bar_has_the_same_width_at_every_share_and_shows_the_smallest_canary() {
        for (percent, green) in [(0.0, 0), (0.1, 1), (50.0, 15), (100.0, 30)] {
            let bar = traffic(percent, true);
            assert_eq!((bar.matches('█').count(), bar.matches('░').count()), (green, 30 - green), "{bar}");
        }
    }
}
