//! The `ecs-delta:receipt` tag: what AWS answered to the latest operation's writes.
//!
//! A write is *intended* once it is in the journal, *sent* once it is here, and the operation is
//! *settled* when it has nothing more to send. The two records are apart because a second delivery
//! may write the journal again from an old view, and must not erase a deployment's id.

use super::fields::{Fields, flag, render, split_into_tags, time};
use crate::arn::is_code_deploy_id;
use crate::model::Tags;
use crate::time::Seconds;
use crate::view::{Mark, StackOperation};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub operation: String,
    pub edit: String,
    /// When the operation's request was sent.
    pub started: Seconds,
    /// For a rollback, the update that it undoes.
    pub undoes: Option<String>,
    pub stack: Option<StackOperation>,
    /// The codes of the rows whose write AWS has answered, either way.
    pub answered: String,
    pub settled: bool,
    /// It was settled by a failure, with writes left unsent.
    pub failed: bool,
    /// A delivery has run out of time, and stopped the deployment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    /// The deployment that the operation started.
    pub deployment: Option<String>,
    /// The task set that this deployment replaces, under CodeDeploy.
    pub base: Option<String>,
    /// Deployments that the operation has taken back, to start afresh.
    pub withdrawn: Vec<String>,
    /// The service as last known. An older view is from before these writes.
    pub mark: Option<Mark>,
    /// When this was written.
    pub filed: Seconds,
}

impl Receipt {
    pub const KEY: &str = "ecs-delta:receipt";

    /// The ECS deployment that the mark was taken with. A rollback's last mark may be from after its deployment.
    pub fn rollout(&self) -> Option<&str> {
        self.deployment.as_deref().filter(|id| self.undoes.is_none() && !is_code_deploy_id(id))
    }

    pub fn from_tags(tags: &Tags) -> Option<Self> {
        let fields = Fields::from_tags(tags, Self::KEY)?;
        let mark = |text: String| {
            let (stamp, state) = text.split_once('@')?;
            Some(Mark { stamp: time(stamp)?, state: state.into() })
        };
        Some(Self {
            operation: fields.get("op")?,
            edit: fields.get("edit")?,
            started: fields.time("at")?,
            undoes: fields.get("undoes"),
            stack: fields.get("stack").as_deref().and_then(StackOperation::parse),
            answered: fields.get("sent").unwrap_or_default(),
            settled: fields.get("settled").is_some(),
            failed: fields.get("failed").is_some(),
            late: fields.get("late").is_some(),
            deployment: fields.get("id"),
            base: fields.get("base"),
            withdrawn: fields.list("withdrawn"),
            mark: fields.get("mark").and_then(mark),
            filed: fields.time("filed").unwrap_or_default(),
        })
    }

    pub fn to_tags(&self) -> Tags {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let fields = render(&[
            ("op", &self.operation),
            ("edit", &self.edit),
            ("at", &self.started.to_string()),
            ("undoes", &text(&self.undoes)),
            ("stack", &text(&self.stack.as_ref().map(StackOperation::render))),
            ("sent", &self.answered),
            ("settled", flag(self.settled)),
            ("failed", flag(self.failed)),
            ("late", flag(self.late)),
            ("id", &text(&self.deployment)),
            ("base", &text(&self.base)),
            ("withdrawn", &self.withdrawn.join(".")),
            ("mark", &text(&self.mark.as_ref().map(|mark| format!("{}@{}", mark.stamp, mark.state)))),
            ("filed", &format!("{:.0}", self.filed)),
        ]);
        split_into_tags(Self::KEY, fields)
    }
}
