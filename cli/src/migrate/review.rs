//! Reads a step's change set with those of its nested stacks, and has each audited.

use super::audit::Audit;
use super::index::Index;
use crate::account::change_set::ChangeSet;
use crate::account::{Connection, Stack};
use crate::template::nested::{STACK_TYPE, join_id};
use anyhow::{Result, bail};
use ecs_delta_handler::json::JsonExt;

#[derive(Default)]
pub struct Review {
    pub objections: Vec<String>,
    pub count: usize,
    /// The nested stacks that change, and have no change set.
    pub unlisted: Vec<String>,
}

impl Review {
    /// `top` is the path of the stack that the change set is for, and the change set's id.
    pub async fn of(
        connection: &Connection,
        index: &Index,
        stack: &Stack,
        step: &str,
        top: (&str, &str),
    ) -> Result<Self> {
        let (mut review, mut failures) = (Self::default(), Vec::new());
        let mut pending = vec![(top.0.to_owned(), top.1.to_owned())];
        while let Some((path, id)) = pending.pop() {
            let set = connection.finished_change_set(&id).await?;
            for change in set.changes.iter().filter(|change| change.kind == STACK_TYPE && change.action == "Modify") {
                match (&change.nested, join_id(&path, &change.id)) {
                    (Some(nested), path) => pending.push((path, nested.clone())),
                    (None, path) => review.unlisted.push(path),
                }
            }
            // A nested stack that does not change has a failed change set.
            let is_idle =
                path != top.0 && ["didn't contain changes", "No updates"].iter().any(|it| set.reason.contains(it));
            if set.status != "CREATE_COMPLETE" && !is_idle {
                failures.push(if path == top.0 { set.reason } else { format!("In {path}: {}", set.reason) });
            } else if !set.changes.is_empty() {
                review.audit(connection, index, step, &path, (&id, &set)).await?;
            }
        }
        if !failures.is_empty() {
            let way_out = match stack.template.children.by_id.is_empty() {
                true => "",
                false => " If only a nested stack's change set cannot be made, write the script again with --shallow.",
            };
            bail!("the change set for {step} has failed: {}{way_out}", failures.join(" "));
        }
        for (key, deployed) in stack.stored.iter().filter(|_| !review.unlisted.is_empty()) {
            let objection = match connection.stored(key).await {
                Some(now) if now == *deployed => continue,
                Some(_) => format!("Parameter Store's {key} has another value than is deployed"),
                None => format!("Parameter Store's {key} cannot be read, and may have another value"),
            };
            review.objections.push(objection);
        }
        Ok(review)
    }

    async fn audit(
        &mut self,
        connection: &Connection,
        index: &Index,
        step: &str,
        stack: &str,
        (id, set): (&str, &ChangeSet),
    ) -> Result<()> {
        let old = connection.processed(&set.stack_id, None).await?;
        let new = connection.processed(&set.stack_id, Some(id)).await?;
        // A change set lists a moved value as an edit, with no word of the parameter.
        let described = Stack::describe(&connection.aws, &set.stack_id).await?;
        let moved = described["Parameters"].items().iter().filter_map(|deployed| {
            let (name, value) = set.resolved.get_key_value(deployed["ParameterKey"].text())?;
            (deployed["ResolvedValue"] != *value).then_some(name.as_str())
        });
        let audit = Audit { index, step, stack, templates: [&old, &new], moved: moved.collect() };
        self.objections.extend(set.changes.iter().filter_map(|change| audit.objection(change)));
        self.count += set.changes.len();
        Ok(())
    }
}
