//! What an operation carries from one invocation to the next: the registry form's callback
//! context, and the body of the custom form's hand-over.
//!
//! An upgraded handler must read what an older one wrote, so fields are only ever added, each
//! with a default. It holds no credentials, URLs or log options.

use super::group::{Group, Search};
use super::pacing::READ_LAG;
use super::stack::StackView;
use super::{Action, Request};
use crate::clock::Seconds;
use crate::diagnosis::Casualties;
use crate::failure::Failure;
use crate::plan::Learnt;
use crate::records::Journal;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    Create,
    /// Plans the rest of an update and sends it.
    #[default]
    Decide,
    /// Waits for a new count.
    Scale,
    /// Follows an ECS deployment, or a new service's first tasks.
    Rollout,
    /// Follows a CodeDeploy deployment.
    Shift,
    /// Stops a failed deployment and reports it.
    Abandon,
    Delete,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    version: u32,
    pub(super) stage: Stage,
    pub(super) started: Seconds,
    /// This delivery came well after CloudFormation sent the request: it is a retry or a duplicate.
    pub(super) late: bool,
    /// The answer is due by then, because no later invocation will follow.
    pub cut_off: Option<Seconds>,
    /// What is being waited for; in the end, anything that the user should know.
    pub note: String,
    /// The ARN to answer with, where it is not the request's. Set only once the service is ours.
    pub service: Option<String>,
    pub(super) cluster: Option<String>,

    pub(super) stack: Option<StackView>,
    pub(super) rollback: Option<bool>,
    pub(super) learnt: Learnt,
    /// This operation's record, as last written.
    pub(super) journal: Option<Journal>,
    /// The service cannot hold our records.
    pub(super) untracked: bool,
    /// Since when a write that starts a deployment may or may not have landed.
    pub(super) unsure_since: Option<Seconds>,
    /// The noted launch has been tried. Another try is noted afresh, so that a context from before
    /// a crash cannot hide it.
    pub(super) relaunch: bool,
    /// The last try to write the count certainly did not land.
    pub(super) count_refused: bool,
    pub(super) group: Option<Group>,
    pub(super) search: Search,
    /// The controller that we switched to, until reads show it.
    pub(super) controller: Option<String>,
    /// Somebody's deployment that we have asked to stop or to end.
    pub(super) stopping: Option<String>,
    /// The deployment of the update being rolled back, if it has to be superseded rather than stopped.
    pub(super) unstoppable: Option<String>,

    pub(super) watch: Option<Watch>,
    pub(super) scaling: Option<Scaling>,
    /// Whether a deployment has been followed to its end.
    pub(super) followed: bool,
    /// Whether to plan again once the wait is over.
    pub(super) more: bool,

    /// The custom form is making a replacement, at this count if it is not the template's.
    pub(super) replacing: bool,
    pub(super) replacement_count: Option<i64>,
    /// CloudFormation has stopped waiting for this Create, and will never learn the service's id.
    pub(super) orphaned: bool,
    /// The creation time of the service being deleted, to tell it from a namesake.
    pub(super) deleting: Option<Seconds>,

    /// The verdict, while cleaning up goes on.
    pub(super) failure: Option<Failure>,
    pub(super) failed_at: Option<Seconds>,
    /// Steps in a row that met throttling or a fault.
    pub(super) troubles: u32,
    pub(super) last_trouble: Option<Failure>,
    /// When each bounded wait began.
    pub(super) doubts: BTreeMap<String, Seconds>,
}

/// A deployment being followed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Watch {
    /// Empty for a new service whose first deployment has not shown yet.
    pub id: String,
    pub since: Seconds,
    /// When its id became known.
    pub learnt_at: Seconds,
    /// When ECS made it, if it has been seen.
    pub created: Option<Seconds>,
    /// Only a deployment that this operation started is ever stopped.
    pub ours: bool,
    pub code_deploy: bool,
    /// The task definition that it rolls out, and the one before.
    pub runs: String,
    pub replaced: String,
    /// The service's count at the start.
    pub count: i64,
    /// CodeDeploy's replacement task set.
    pub task_set: String,
    pub casualties: Casualties,
    /// What hinted at failed tasks when they were last counted.
    pub signs: String,
    pub counted_at: Seconds,
    /// When the slower of the two status calls was last made.
    pub checked_at: Seconds,
    pub target_at: Seconds,
    /// It cannot end before this.
    pub earliest_end: Seconds,
    /// Nothing more can be learnt about when it will end.
    pub last_leg: bool,
    pub installed: bool,
    /// Whether the queue has been searched for a twin from another delivery.
    pub swept: bool,
    /// It was queued behind another, and we are taking it back.
    pub withdrawing: bool,
    /// Why it stands still, if it waits for a person.
    pub held: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Scaling {
    pub from: i64,
    pub to: i64,
    pub since: Seconds,
}

impl Progress {
    pub(super) fn new(request: &Request, now: Seconds) -> Self {
        let stage = match request.action {
            Action::Create => Stage::Create,
            Action::Update => Stage::Decide,
            Action::Delete => Stage::Delete,
        };
        // CloudFormation's own clock has been running since it sent the request.
        let started = request.issued.unwrap_or(now.floor());
        Self { version: VERSION, stage, started, late: now - started > READ_LAG, ..Self::default() }
    }

    /// The body is text, so that it survives any retyping of scalars on its way back.
    pub fn save(&self) -> Value {
        serde_json::json!({ "version": VERSION, "progress": serde_json::to_string(self).unwrap_or_default() })
    }

    /// None if there is none or it cannot be read. Starting afresh is safe, as after a crash.
    pub fn load(saved: &Value) -> Option<Self> {
        serde_json::from_str::<Self>(saved["progress"].as_str()?).ok().filter(|progress| progress.version == VERSION)
    }
}
