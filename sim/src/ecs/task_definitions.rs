//! Finding and storing task definitions.

use std::sync::Arc;

use serde_json::json;

use crate::error::{ApiError, Result, refuse_if};
use crate::json::last_segment;
use crate::model::env::Env;
use crate::model::task_definition::TaskDefinition;

/// A family alone means its latest ACTIVE revision (API model).
pub fn find(env: &Env, reference: &str) -> Option<Arc<TaskDefinition>> {
    let name = last_segment(reference);
    let Some((family, revision)) = name.split_once(':') else {
        return revisions(env, name).rfind(|definition| definition.deregistered_at.is_none()).cloned();
    };
    let revision = revision.parse().ok()?;
    env.task_definitions.get(&(family.into(), revision)).cloned().or_else(|| {
        env.knobs.auto_create.then(|| {
            let body =
                json!({"family": family, "containerDefinitions": [{"name": "app", "image": "app", "essential": true}]});
            Arc::new(TaskDefinition { placeholder: true, ..TaskDefinition::new(family, revision, body, 0.0) })
        })
    })
}

/// A revision that new work may be started from.
pub fn usable(env: &mut Env, reference: &str) -> Result<Arc<TaskDefinition>> {
    let definition =
        find(env, reference).ok_or_else(|| ApiError::new("ClientException", "TaskDefinition not found."))?;
    // Wording seen on RunTask. AWS may take ten minutes to enforce this (API model); we take none.
    refuse_if(definition.deregistered_at.is_some(), "TaskDefinition is inactive")?;
    if definition.placeholder {
        store(env, definition.clone());
    }
    Ok(definition)
}

pub fn revisions<'a>(env: &'a Env, family: &str) -> impl DoubleEndedIterator<Item = &'a Arc<TaskDefinition>> + use<'a> {
    env.task_definitions.range((family.to_owned(), 0)..=(family.to_owned(), u64::MAX)).map(|(_, definition)| definition)
}

pub fn store(env: &mut Env, definition: Arc<TaskDefinition>) {
    Arc::make_mut(&mut env.task_definitions).insert((definition.family.clone(), definition.revision), definition);
}
