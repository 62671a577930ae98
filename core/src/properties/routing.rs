//! What the schema cannot say about a listener or a rule. From the API model of Elastic Load Balancing.

use super::combinations::tag_problems;
use super::members::under;
use crate::json::JsonExt;
use crate::model::{ResourceKind, is_symbolic};
use crate::policy::{Meaning, is_secure};
use serde_json::Value;

pub fn problems(kind: ResourceKind, values: &Value, meaning: &Meaning) -> Vec<String> {
    let mut found = tag_problems("Tags", &values["Tags"]);
    let (protocol, actions) = (&values["Protocol"], kind.actions());
    if values[actions].is_blank() {
        found.push(format!("{actions}: needs an action"));
    }
    if is_secure(protocol) && values["Certificates"].is_blank() {
        found.push(format!("Certificates: a listener for {} needs one", protocol.text()));
    }
    for name in ["Certificates", "SslPolicy", "AlpnPolicy", "MutualAuthentication"] {
        let is_known = !is_symbolic(protocol) && !meaning.get(name).to_string().contains("${");
        if is_known && !is_secure(protocol) && !meaning.get(name).is_null() {
            found.push(format!("{name}: a listener for {} takes none; remove it", protocol.text()));
        }
    }
    for (path, action) in under(values, actions) {
        let (single, weighted) = (&action["TargetGroupArn"], &action["ForwardConfig"]);
        if action["Type"] == "forward" && single.is_blank() && !is_symbolic(weighted) {
            found.extend(weighted["TargetGroups"].is_blank().then(|| format!("{path}: needs a target group")));
        }
    }
    let references = values.as_object().into_iter().flatten().filter(|(_, it)| it.to_string().contains("{{resolve:"));
    found.extend(references.map(|(name, _)| unresolved_reference(name)));
    let nameless = under(values, "ListenerAttributes").into_iter().filter(|(_, it)| it["Key"].is_blank());
    found.extend(nameless.map(|(path, _)| format!("{path}.Key: required, but missing")));
    found
}

/// It would be sent as the text that it is.
pub fn unresolved_reference(property: &str) -> String {
    format!(
        "{property}: CloudFormation resolves no secure reference for a custom resource; pass the secret in a NoEcho \
         parameter"
    )
}
