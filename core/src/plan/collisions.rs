//! What else than its name a new service cannot share with the one that it replaces, while both exist.

use super::situation::Situation;
use crate::arn::name_of;
use crate::json::JsonExt;
use crate::model::is_symbolic;
use serde_json::Value;

const SERVICE_CONNECT: &str = "ServiceConnectConfiguration";

/// A Service Connect name is unique in its namespace (API model; aws/copilot-cli#5431).
pub(super) fn service_connect_name(situation: &Situation) -> Option<String> {
    let Situation { previous, desired, live, .. } = situation;
    let [old, new] = [previous, desired].map(|side| side.meaning().get(SERVICE_CONNECT));
    // With none named, it is the cluster's default.
    let is_same_namespace = old["Namespace"] == new["Namespace"]
        && (!new["Namespace"].is_null() || name_of(desired.cluster()) == live.cluster());
    let taken = names(live.get(SERVICE_CONNECT));
    names(new).into_iter().find(|name| is_same_namespace && taken.contains(name))
}

fn names(configuration: &Value) -> Vec<String> {
    let of_service = |service: &Value| {
        let discovery = service["DiscoveryName"].some_text().or(service["PortName"].some_text());
        let aliases = service["ClientAliases"].items().iter();
        let aliases = aliases.filter_map(|alias| Some(format!("{}:{}", alias["DnsName"].some_text()?, alias["Port"])));
        discovery.map(String::from).into_iter().chain(aliases).collect::<Vec<_>>()
    };
    let all = configuration["Services"].items().iter().flat_map(of_service);
    all.filter(|name| !is_symbolic(&name.as_str().into())).collect()
}
