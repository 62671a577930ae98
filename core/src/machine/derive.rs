//! Works out which revision an update deploys under `KeepLiveImages`, and finds or registers it.

use super::gates::Gates;
use super::pacing::{self, HICCUP};
use super::revision::{revision_in, tags_to_copy};
use super::scene::Scene;
use crate::arn::name_of;
use crate::aws::{Api, AwsError, Call, ErrorKind};
use crate::failure::{Code, Failure};
use crate::json::JsonExt;
use crate::model::tags::MAX_TAGS;
use crate::observe::{self, description};
use crate::plan::Learnt;
use crate::plan::images::{self, Derived, Overlay, PROPERTY, is_same};
use crate::policy;
use crate::preflight;
use crate::records::{Journal, Lineage};
use crate::seen::{Halt, Look, Need, Step, wait};
use crate::time::Seconds;
use crate::view::{Fleet, Live};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// How many of the family's newest revisions may be an earlier attempt's copy. To miss one is harmless.
const CANDIDATES: usize = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Deriver {
    /// The family has no copy, as of the latest attempt that may have registered one.
    has_searched: bool,
    /// Since when ECS has not shown a revision that the template or the service names.
    unseen_since: Option<Seconds>,
    throttles: u32,
}

/// The revision that the template names.
fn template<'a>(scene: &Scene<'a>) -> &'a str {
    scene.request.desired.meaning().get("TaskDefinition").text()
}

/// Empty for a service that is returning from the EXTERNAL controller with no task set.
fn running(live: &Live) -> &str {
    live.get("TaskDefinition").some_text().or(live.primary().map(Fleet::task_definition)).unwrap_or_default()
}

/// Whether the request deploys a revision with the live images.
pub fn applies(scene: &Scene) -> bool {
    scene.request.desired.keeps_images() && scene.request.previous.meaning().get("TaskDefinition") != template(scene)
}

/// Catches a wrong name when it is written, and not at the next release. What cannot be read passes.
pub fn check_names(scene: &Scene) -> Step {
    if !scene.request.desired.keeps_images() {
        return Ok(());
    }
    let described = preflight::definition(scene.seen, template(scene))?;
    Ok(described.map_or(Ok(()), |it| images::check(&scene.request.desired, it))?)
}

impl Deriver {
    /// Goes on once `learnt` has what follows from the revision that this view shows.
    pub fn derive(&mut self, scene: &Scene, live: &Live, learnt: &mut Learnt, journal: Option<&Journal>) -> Step {
        let base = running(live);
        if learnt.applied.contains(policy::row("TaskDefinition").code) {
            if learnt.derived.is_none() {
                learnt.derived = recount(scene, journal)?;
            }
            return Ok(());
        }
        if learnt.derived.as_ref().is_some_and(|derived| derived.base == base) {
            return Ok(());
        }
        let (overlay, running) = self.overlay(scene, base)?;
        let mut account = overlay.account(template(scene));
        let revision = if is_same(&overlay.definition, running) {
            account += " It is live already.";
            Some(base.into())
        } else {
            let kept = images::kept_containers(&scene.request.desired, running);
            preflight::moved_tags(scene.seen, live, kept)?.iter().for_each(|it| account += &format!(" {it}"));
            overlay.is_the_templates().then(|| template(scene).into())
        };
        learnt.derived = Some(Derived { base: base.into(), revision, account });
        self.has_searched = false;
        Ok(())
    }

    /// The definition that is yet to be registered, if there is one.
    pub fn unregistered(&mut self, scene: &Scene, learnt: &Learnt) -> Step<Option<Value>> {
        let Some(derived) = learnt.awaited_copy() else { return Ok(None) };
        Ok(Some(self.overlay(scene, &derived.base)?.0.definition))
    }

    /// Goes on once the derived revision exists, on a look at the service from after that.
    pub fn register(&mut self, scene: &Scene, learnt: &mut Learnt, journal: Option<&Journal>) -> Step {
        let Some(derived) = learnt.awaited_copy().cloned() else { return Ok(()) };
        let (overlay, _) = self.overlay(scene, &derived.base)?;
        let revision = self.copy(scene, overlay.definition, &derived.base, noted_copy(journal))?;
        learnt.revisions.insert(revision.clone(), revision.clone());
        learnt.derived = Some(Derived { revision: Some(revision), ..derived });
        Err(Halt::Reread)
    }

    /// What a new service starts on in place of the template's revision.
    pub fn for_replacement(&mut self, scene: &Scene, live: &Live, gates: &mut Gates) -> Step<Option<Derived>> {
        if !scene.request.desired.keeps_images() {
            return Ok(None);
        }
        let (overlay, _) = self.overlay(scene, running(live))?;
        if !scene.request.is_custom() {
            overlay.check_blind_replacement()?;
        }
        gates.await_rest(scene, live)?;
        if overlay.is_the_templates() {
            return Ok(None);
        }
        let (base, account) = (running(live).to_owned(), overlay.account(template(scene)));
        let revision = Some(self.copy(scene, overlay.definition, &base, None)?);
        Ok(Some(Derived { base, revision, account }))
    }

    /// With the definition of `base`.
    fn overlay<'a>(&mut self, scene: &Scene<'a>, base: &str) -> Step<(Overlay, &'a Value)> {
        let names = [template(scene), base].into_iter().filter(|name| !name.is_empty());
        scene.seen.gather(names.map(|name| Look { call: description(name), need: Need::Once }))?;
        let wanted = &self.describe(scene, template(scene))?["taskDefinition"];
        images::check(&scene.request.desired, wanted)?;
        let running = if base.is_empty() { &Value::Null } else { &self.describe(scene, base)?["taskDefinition"] };
        self.unseen_since = None;
        Ok((Overlay::new(&scene.request.desired, wanted, running), running))
    }

    fn describe<'a>(&mut self, scene: &Scene<'a>, name: &str) -> Step<&'a Value> {
        let Call { api, input } = description(name);
        let error = match scene.seen.look(Need::Once, api, input)? {
            Ok(reply) => return Ok(reply),
            Err(error) if error.is_transient() => return self.hold_back(scene, error),
            Err(error) => error,
        };
        let since = *self.unseen_since.get_or_insert(scene.now);
        if error.kind == ErrorKind::Refused && scene.is_patient(since, HICCUP) {
            return wait(pacing::again(scene.now - since), format!("Waiting for ECS to show {name}."));
        }
        let refusal = format!("{PROPERTY}: {name} cannot be read, so its images are not known. {error}");
        Err(Failure::new(error.failure_code(), refusal).into())
    }

    /// Registering has no idempotency token, so an earlier attempt's copy is looked for first. `noted` is the one
    /// that the journal names, which may be on its way to being live.
    fn copy(&mut self, scene: &Scene, mut definition: Value, base: &str, noted: Option<&str>) -> Step<String> {
        if let Some(noted) = noted
            && is_usable_as(&definition, self.describe(scene, noted)?)
        {
            return Ok(noted.into());
        }
        if let Some(found) = self.search(scene, &definition)? {
            return Ok(found);
        }
        let mut tags = tags_to_copy(self.describe(scene, template(scene))?);
        let lineage = Lineage::render(scene.request.id(), template(scene), base);
        tags.extend((tags.len() < MAX_TAGS).then(|| json!({ "key": Lineage::KEY, "value": lineage })));
        definition["tags"] = tags.into();
        let error = match scene.seen.send(Call::new(Api::RegisterTaskDefinition, definition))? {
            Ok(reply) => return Ok(revision_in(reply)),
            Err(error) => error,
        };
        self.has_searched = !error.may_have_landed();
        match error.kind {
            _ if error.is_transient() => self.hold_back(scene, error),
            ErrorKind::Denied => {
                let way_out = "Install with AllowRegisterTaskDefinition=true, and the task's roles in PassableRoleArns";
                let refusal = Failure::refusal(PROPERTY, error.to_string().trim_end_matches('.'), way_out);
                Err(Failure { code: Code::AccessDenied, ..refusal }.into())
            }
            _ => Err(error.into()),
        }
    }

    /// The oldest fit among the revisions that are newer than the template's, so that two deliveries agree.
    fn search(&mut self, scene: &Scene, definition: &Value) -> Step<Option<String>> {
        if self.has_searched {
            return Ok(None);
        }
        let input = json!({ "familyPrefix": definition["family"], "sort": "DESC", "maxResults": CANDIDATES });
        let listed = match scene.seen.look(Need::Once, Api::ListTaskDefinitions, input)? {
            Err(error) if error.is_transient() => return self.hold_back(scene, error),
            listed => listed.map_or(&[][..], |listed| listed["taskDefinitionArns"].items()),
        };
        let number = |name: &str| name.rsplit(':').next().and_then(|number| number.parse::<u64>().ok());
        let names = listed.iter().rev().map(|arn| name_of(arn.text()));
        for name in names.filter(|name| number(name) > number(template(scene))) {
            let Call { api, input } = description(name);
            match scene.seen.look(Need::Once, api, input)? {
                Err(error) if error.is_transient() => return self.hold_back(scene, error),
                // Another operation's copy may be deregistered by its rollback.
                Ok(reply) if Lineage::operation(reply).is_some_and(|maker| maker != scene.request.id()) => {}
                Ok(reply) if is_usable_as(definition, reply) => return Ok(Some(name.into())),
                _ => {}
            }
        }
        Ok(None)
    }

    /// An account registers one revision a second. Each try costs reads too, so a crowd has to spread far out.
    fn hold_back<T>(&mut self, scene: &Scene, error: &AwsError) -> Step<T> {
        if error.kind != ErrorKind::Throttled {
            return Err(error.into());
        }
        self.throttles += 1;
        wait(pacing::queue(&scene.request.token, self.throttles), format!("Waiting to try again: {error}."))
    }
}

fn is_usable_as(definition: &Value, described: &Value) -> bool {
    described["taskDefinition"]["status"] == "ACTIVE" && is_same(definition, &described["taskDefinition"])
}

/// The revision that an update has noted in place of its template's.
pub fn noted_copy(journal: Option<&Journal>) -> Option<&str> {
    journal?.put.get(&policy::row("TaskDefinition").code)?.as_str()
}

/// Two definitions, unless ECS does not show one.
pub fn definitions<'a>(scene: &Scene<'a>, names: [&str; 2]) -> Step<Option<[&'a Value; 2]>> {
    scene.seen.gather(names.map(|name| Look { call: description(name), need: Need::Once }))?;
    let read = |name| {
        let Call { api, input } = description(name);
        Ok::<_, Halt>(observe::unless_refused(scene.seen.read(api, input))?.map(|reply| &reply["taskDefinition"]))
    };
    Ok(read(names[0])?.zip(read(names[1])?).map(Into::into))
}

/// What an earlier attempt has deployed, for the answer to tell.
fn recount(scene: &Scene, journal: Option<&Journal>) -> Step<Option<Derived>> {
    let Some(copy) = noted_copy(journal) else { return Ok(None) };
    let pair = observe::optional(definitions(scene, [template(scene), copy]))?.flatten();
    Ok(pair.map(|[wanted, deployed]| Derived {
        base: copy.into(),
        revision: Some(copy.into()),
        account: Overlay::new(&scene.request.desired, wanted, deployed).account(template(scene)),
    }))
}

/// Whether a later release has all that the update's has, and differs only in what the pipeline owns.
pub fn is_carried_by(scene: &Scene, release: &str) -> Step<bool> {
    if !applies(scene) {
        return Ok(false);
    }
    Ok(definitions(scene, [template(scene), release])?.is_some_and(|[wanted, theirs]| {
        is_same(&Overlay::new(&scene.request.desired, wanted, theirs).definition, theirs)
    }))
}
