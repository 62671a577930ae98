//! A plan, ready to print in any format.

use ecs_delta_handler::aws::Call;
use ecs_delta_handler::json::JsonExt;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, Default)]
pub struct Report {
    pub services: Vec<ServiceReport>,
    pub assumptions: Vec<String>,
    /// Something that may hold services could not be read.
    pub is_partial: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Refuse,
    /// Nothing is written.
    #[default]
    None,
}

#[derive(Debug, Default)]
pub struct ServiceReport {
    pub logical_id: String,
    pub kind: String,
    pub action: Action,
    /// What happens, in a few words.
    pub headline: String,
    pub restarts_tasks: bool,
    /// It is no service, but something that may hold some and could not be looked into.
    pub is_unread: bool,
    /// It is no service, but a listener or a rule.
    pub is_listener: bool,
    pub task_changes: Vec<TaskChange>,
    pub changes: Vec<Line>,
    pub calls: Vec<Call>,
    pub refusal: Option<String>,
    /// Live values that differ from the template, and stay.
    pub drift: Vec<Drift>,
    pub notes: Vec<String>,
}

/// One property, or one member of it.
#[derive(Debug)]
pub struct Line {
    pub path: String,
    pub old: String,
    pub new: String,
    pub route: String,
    /// It goes back to its default because its line was deleted.
    pub reset: bool,
}

/// One setting of the task definition. A value is None where the setting is absent.
#[derive(Clone, Debug, Serialize)]
pub struct TaskChange {
    /// None for the task as a whole.
    pub container: Option<String>,
    pub setting: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl TaskChange {
    /// "app: image shop/web:1.4 → 1.5"
    pub fn summary(&self) -> String {
        fn tagged(image: &str) -> Option<(&str, &str)> {
            // An unknown tag may have a colon in its label.
            let known = image.rfind(":${").map_or(image.len(), |at| at + 1);
            let (repository, _) = image[..known].rsplit_once(':').filter(|(_, tag)| !tag.contains(['/', '}']))?;
            Some((repository, &image[repository.len() + 1..]))
        }
        let change = match (&self.old, &self.new) {
            (Some(old), Some(new)) if old == new => format!("{old} → {new} (another value)"),
            (Some(old), Some(new)) => match tagged(old).zip(tagged(new)).filter(|_| self.setting == "image") {
                Some(((was, _), (is, tag))) if was == is => format!("{old} → {tag}"),
                _ => format!("{old} → {new}"),
            },
            (None, Some(new)) => format!("added: {new}"),
            (old, None) => format!("removed: {}", old.as_deref().unwrap_or_default()),
        };
        format!("{}: {} {change}", self.container.as_deref().unwrap_or("(task)"), self.setting)
    }
}

#[derive(Debug)]
pub struct Drift {
    pub path: String,
    pub live: String,
    pub template: String,
}

pub const RESET: &str = "reset, because its line was deleted";
pub const HOW_TO_APPLY: &str = "To apply one, change its line in the template, or set it with the ECS API.";

impl Report {
    pub fn has(&self, action: Action) -> bool {
        self.services.iter().any(|service| service.action == action)
    }

    pub fn has_changes(&self) -> bool {
        self.services.iter().any(|service| service.action != Action::None)
    }

    /// "1 to update, 2 unchanged"
    pub fn summary(&self) -> String {
        let words = [
            (Action::Create, "to create"),
            (Action::Update, "to update"),
            (Action::Replace, "to replace"),
            (Action::Delete, "to delete"),
            (Action::Refuse, "refused"),
            (Action::None, "unchanged"),
        ];
        let counts = words.iter().filter_map(|(action, words)| {
            let count = self.services.iter().filter(|it| it.action == *action && !it.is_unread).count();
            (count > 0).then(|| format!("{count} {words}"))
        });
        let unread = self.services.iter().filter(|service| service.is_unread).count();
        counts
            .chain((unread > 0).then(|| format!("{unread} changed that cannot be read")))
            .reduce(|all, next| format!("{all}, {next}"))
            .unwrap_or_else(|| {
                format!("no ECS service in {}", if self.is_partial { "what could be read" } else { "either template" })
            })
    }

    pub fn to_json(&self) -> Value {
        let service = |service: &ServiceReport| {
            let resets =
                service.changes.iter().filter(|line| line.reset).map(|line| format!("{} is {RESET}.", line.path));
            let drift = service.drift.iter().map(|Drift { path, live, template }| {
                format!("{path} is {live} live and {template} in the template, and is left alone.")
            });
            let notes: Vec<String> = (service.refusal.iter().cloned())
                .chain(service.task_changes.iter().map(TaskChange::summary))
                .chain(resets)
                .chain(drift)
                .chain(service.notes.iter().chain(&self.assumptions).cloned())
                .collect();
            let mut entry = json!({
                "logicalId": service.logical_id,
                "action": service.action,
                "restartsTasks": service.restarts_tasks,
                "calls": service.calls,
                "notes": notes,
            });
            if !service.task_changes.is_empty() {
                entry["taskChanges"] = json!(service.task_changes);
            }
            if service.is_unread {
                entry["unread"] = true.into();
            }
            if service.is_listener {
                entry["listener"] = true.into();
            }
            entry
        };
        match self.services.is_empty() && !self.assumptions.is_empty() {
            true => json!({ "services": [], "notes": self.assumptions }),
            false => json!({ "services": self.services.iter().map(service).collect::<Value>() }),
        }
    }
}

/// A call's input for people, and apart from it the AppSpec, which travels as one long string.
pub fn readable(call: &Call) -> (String, Option<String>) {
    const CONTENT: &str = "revision.appSpecContent.content";
    let Ok(appspec) = serde_json::from_str::<Value>(call.input.at(CONTENT).text()) else {
        return (pretty(&call.input, 0), None);
    };
    let mut input = call.input.clone();
    input.put(CONTENT, "(the AppSpec below)".into());
    (pretty(&input, 0), Some(pretty(&appspec, 0)))
}

/// JSON that breaks a line only where it would be long.
fn pretty(value: &Value, depth: usize) -> String {
    const WIDTH: usize = 72;
    let (open, close, parts): (_, _, Vec<String>) = match value {
        Value::Array(items) => ('[', ']', items.iter().map(|item| pretty(item, depth + 1)).collect()),
        Value::Object(members) => {
            ('{', '}', members.iter().map(|(name, it)| format!("{}: {}", json!(name), pretty(it, depth + 1))).collect())
        }
        scalar => return scalar.to_string(),
    };
    let line = parts.join(", ");
    if line.len() <= WIDTH && !line.contains('\n') {
        return format!("{open}{line}{close}");
    }
    let (outer, inner) = ("  ".repeat(depth), "  ".repeat(depth + 1));
    format!("{open}\n{inner}{}\n{outer}{close}", parts.join(&format!(",\n{inner}")))
}
