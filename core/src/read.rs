//! The registry form's Read and List.
//!
//! Drift detection compares the template's properties with Read's. So Read spells out defaults,
//! and reports the template's value for what others are meant to change.

use crate::arn::ServiceArn;
use crate::aws::Api;
use crate::failure::{Code, Failure};
use crate::json::JsonExt;
use crate::model::{Controller, Tags};
use crate::observe::{self, Place};
use crate::policy::{Meaning, ROWS, Source};
use crate::properties::Properties;
use crate::records::{self, Owner};
use crate::seen::{Need, Seen, Step};
use crate::view::Live;
use serde_json::{Value, json};

/// `declared` is whatever the request held beside the identifier, often nothing.
pub fn read(seen: &Seen, arn: &str, declared: &Properties, stack_tags: &Tags) -> Step<Value> {
    let not_found = || Failure::new(Code::NotFound, format!("There is no ECS service {arn:?}."));
    let parsed = ServiceArn::parse(arn).ok_or_else(not_found)?;
    let cluster = match parsed.cluster.or(declared.get("Cluster").some_text()) {
        Some(cluster) => cluster.to_owned(),
        None => observe::cluster_of(seen, arn)?.ok_or_else(not_found)?,
    };
    let live = observe::service(seen, &Place::new(&cluster, parsed.name))?.map(|sight| &sight.live);
    let live = live.filter(|live| live.is_active()).ok_or_else(not_found)?;
    // GetAtt goes through Read, so a denied look at the revision must not fail the stack.
    let whole = observe::unless_refused(observe::with_revision(seen, live))?;
    let mut model = model(whole.as_ref().unwrap_or(live), declared, stack_tags);
    model["ServiceArn"] = arn.into();
    model["Name"] = live.name().into();
    Ok(model)
}

fn model(live: &Live, declared: &Properties, stack_tags: &Tags) -> Value {
    let owner = Owner::from_tags(&live.tags()).unwrap_or_default();
    let mut model = live.values();
    if let Some(count) = owner.count {
        model["DesiredCount"] = count.into();
    }
    if let Some(task_definition) = &owner.task_definition {
        model["TaskDefinition"] = live.task_definition_arn(task_definition).into();
    }
    if let (Controller::CodeDeploy, Some(declared_group)) = (live.controller(), &owner.target_group)
        && let Some(arn) = model.pointer_mut("/LoadBalancers/0/TargetGroupArn")
        && let Some((prefix, _)) = arn.text().split_once(":targetgroup/")
    {
        *arn = format!("{prefix}:targetgroup/{declared_group}").into();
    }
    // Under CodeDeploy, all of the service shows the version that LATEST resolved to.
    let asks_for_latest = owner.is_on_latest || declared.get("PlatformVersion") == "LATEST";
    if live.raw()["platformVersion"] == "LATEST" || (asks_for_latest && live.controller() == Controller::CodeDeploy) {
        model["PlatformVersion"] = "LATEST".into();
    }
    if live.get("SchedulingStrategy") == "DAEMON" {
        model.remove_key("DesiredCount");
    }
    let own_tags = declared.tags();
    let from_stack = |key: &String, value: &String| {
        !own_tags.contains_key(key) && (owner.inherits(key) || stack_tags.get(key) == Some(value) && owner.id.is_none())
    };
    let tags = live.tags().into_iter().filter(|(key, value)| !records::is_reserved(key) && !from_stack(key, value));
    model["Tags"] = tags.map(|(key, value)| json!({ "Key": key, "Value": value })).collect();

    let meaning = Meaning::of(&model);
    for row in ROWS.iter().filter(|row| row.source != Source::Nowhere) {
        let (spelling, actual) = (declared.get(row.path), meaning.get(row.path));
        if !spelling.is_null() && declared.meaning().get(row.path) == actual {
            model.put(row.path, spelling.clone());
        } else if model.at(row.path).is_null() && !actual.is_null() {
            model.put(row.path, actual.clone());
        }
    }
    model
}

/// Whether these properties spell out every default, as Read does and no template would.
pub fn is_model(properties: &Properties) -> bool {
    ROWS.iter().all(|row| row.default().is_null() || !properties.get(row.path).is_null())
}

/// One page of identifiers. The token is JSON: ListClusters' token, the cluster's place in that
/// page, and ListServices' token.
pub fn list(seen: &Seen, token: Option<&str>) -> Step<(Vec<Value>, Option<String>)> {
    const CLUSTERS_A_PAGE: usize = 10;
    let position = token.map(serde_json::from_str::<(Option<String>, usize, Option<String>)>).transpose();
    let (clusters_token, start, mut services_token) =
        position.map_err(|_| Failure::invalid("nextToken: not one that List returned."))?.unwrap_or_default();
    let clusters = seen.read(Api::ListClusters, json!({ "nextToken": clusters_token }))?;
    let mut models = Vec::new();
    for (index, cluster) in clusters["clusterArns"].items().iter().enumerate().skip(start) {
        if index - start == CLUSTERS_A_PAGE {
            return Ok((models, Some(json!([clusters_token, index, null]).to_string())));
        }
        let input = json!({ "cluster": cluster, "maxResults": 100, "nextToken": services_token.take() });
        let page = match seen.look(Need::Once, Api::ListServices, input)? {
            Err(error) if error.means_service_is_gone() => continue,
            other => other?,
        };
        models.extend(page["serviceArns"].items().iter().map(|arn| json!({ "ServiceArn": arn })));
        if let Some(more) = page["nextToken"].some_text() {
            return Ok((models, Some(json!([clusters_token, index, more]).to_string())));
        }
    }
    Ok((models, clusters["nextToken"].some_text().map(|more| json!([more, 0, null]).to_string())))
}
