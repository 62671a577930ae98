//! Takes over a live service, writing nothing but tags.

use super::bearing::Bearing;
use super::holders;
use super::scene::Scene;
use crate::observe::{self, Place};
use crate::plan;
use crate::properties::Properties;
use crate::seen::Step;
use crate::view::Live;

/// Ends with the service's ARN, and how it differs from the template. The service is named in an answer
/// only once it bears the mark that makes Delete spare it.
pub fn adopt(scene: &Scene, bearing: &mut Bearing, place: &Place) -> Step<(String, String)> {
    let (desired, name) = (&scene.request.desired, &place.name);
    desired.check()?;
    let live = observe::service(scene.seen, place)?.map(|sight| &sight.live).filter(|live| live.is_active());
    let live = live.ok_or_else(|| plan::nothing_to_adopt(desired, name))?;
    let tags = plan::adoption_tags(desired, live, &scene.request.resource, &bearing.stack_tags(scene, None).desired)?;
    let detailed = observe::optional(observe::with_revision(scene.seen, live))?;
    if !tags.is_empty() {
        // A late delivery would mark as adopted a service that the stack has come to own.
        bearing.check_awaited(scene)?;
        holders::check_adoptable(scene, live)?;
        scene.seen.send(plan::tag_call(live, &tags))??;
    }
    Ok((live.arn().into(), taken_over("Adopted", desired, detailed.as_ref().unwrap_or(live))))
}

/// Says how a service that has been taken over as it is differs from the template.
pub fn taken_over(verb: &str, desired: &Properties, live: &Live) -> String {
    as_it_is(verb, live.name(), &plan::differences(desired, live).map(|row| row.path).collect::<Vec<_>>())
}

pub fn as_it_is(verb: &str, name: &str, differing: &[&str]) -> String {
    match differing {
        [] => format!("{verb} {name}, which matches the template."),
        paths => format!(
            "{verb} {name} as it is. The template differs in {}; each is applied when its line next changes.",
            paths.join(", ")
        ),
    }
}
