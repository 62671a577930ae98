//! Live state for a plan: from a saved `describe-services`, or from AWS.

use super::subject::{Declared, Subject};
use crate::template::Source;
use crate::template::nested::{SEPARATOR, split_id};
use crate::template::syntax::Document;
use anyhow::{Result, bail, ensure};
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::aws::Aws;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::wire;
use ecs_delta_handler::observe;
use ecs_delta_handler::policy::{self, ROWS};
use ecs_delta_handler::records::Owner;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// By logical id. A service with no entry is taken to match its template.
pub type Lives = BTreeMap<String, Observed>;

pub enum Observed {
    Found { live: Live, note: Option<String> },
    Missing,
}

/// The services in a file, which may hold DescribeServices' whole reply or a part of it.
pub fn parse_file(source: &Source) -> Result<Vec<Value>> {
    let saved = Document::parse(source)?.root.value();
    let listed = ["services", "service"].iter().find_map(|name| saved.get(name)).unwrap_or(&saved);
    let services = crate::template::one_or_many(listed);
    let name = &source.name;
    if let (true, Some(reason)) = (services.is_empty(), saved["failures"][0]["reason"].some_text()) {
        bail!("{name}: describe-services found no service ({reason})");
    }
    let expected = format!("{name}: expected the output of `aws ecs describe-services`");
    ensure!(!services.is_empty(), "{expected}, but it lists no service");
    for (service, number) in services.iter().zip(1..) {
        let mut fields = ["serviceName", "serviceArn", "clusterArn", "status"].into_iter();
        if let Some(field) = fields.find(|field| service[field].some_text().is_none()) {
            bail!("{expected}, but service {number} has no {field}");
        }
        let status = &service["status"];
        ensure!(
            matches!(status.text(), "ACTIVE" | "DRAINING" | "INACTIVE"),
            "{expected}, but the status of service {number} is {status}, not ACTIVE, DRAINING or INACTIVE"
        );
    }
    Ok(services.to_vec())
}

/// Gives each saved service to the resource that it fits best.
pub fn assign(subjects: &[Subject], saved: &[Value]) -> Result<Lives> {
    let (mut lives, mut by_clue) = (Lives::new(), HashMap::<&str, Vec<usize>>::new());
    for (index, subject) in subjects.iter().enumerate().filter(|_| !saved.is_empty()) {
        for clue in subject.existing().into_iter().flat_map(|declared| [&declared.name, split_id(&subject.id).1]) {
            by_clue.entry(clue).or_default().push(index);
        }
    }
    for service in saved {
        let live = Live::new(service.clone());
        let marks = Marks::of(&live);
        let clues = live.name().split('-').chain([live.name(), &marks.id]);
        let mut candidates: BTreeSet<usize> = clues.filter_map(|clue| by_clue.get(clue)).flatten().copied().collect();
        // A guess is made only where there is nothing to confuse it with.
        candidates.extend((0..subjects.len()).take_while(|_| saved.len() == 1));
        let candidates = candidates.into_iter().map(|index| &subjects[index]);
        let fits: Vec<_> = candidates.filter_map(|subject| Some((fit(subject, &live, &marks)?, subject))).collect();
        let best = fits.iter().map(|(fit, _)| *fit).max();
        let chosen: Vec<&Subject> = fits.iter().filter(|(fit, _)| Some(*fit) == best).map(|(_, it)| *it).collect();
        let is_alone = chosen.iter().filter(|subject| subject.before.is_some()).count() <= 1;
        match best {
            Some((Fit::Named, _)) => {}
            Some((Fit::Possible, _)) if saved.len() > 1 => continue,
            _ if !is_alone => continue,
            _ => {}
        }
        for subject in chosen {
            let observed = subject.existing().filter(|_| live.is_active()).map(|it| completed(service.clone(), it));
            lives.insert(subject.id.clone(), observed.unwrap_or(Observed::Missing));
        }
    }
    if lives.is_empty() && !saved.is_empty() {
        let names: Vec<_> = saved
            .iter()
            .map(|it| format!("{}/{}", name_of(it["clusterArn"].text()), it["serviceName"].text()))
            .collect();
        bail!(
            "--live holds {}, which cannot be matched to a service of the templates; \
             give the parameters that make up its Cluster and ServiceName, or use --stack",
            names.join(", ")
        );
    }
    Ok(lives)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Possible,
    /// A generated name has the logical id in it.
    Likely,
    Marked,
    Named,
}

/// The stack and logical id that a service's tags name, or empty.
struct Marks {
    stack: String,
    id: String,
}

impl Marks {
    fn of(live: &Live) -> Self {
        let tags = live.tags();
        let tag = |name: &str| tags.get(&format!("aws:cloudformation:{name}")).cloned().unwrap_or_default();
        match Owner::from_tags(&tags).unwrap_or_default().label.split_once('/') {
            Some((stack, id)) => Self { stack: stack.into(), id: id.into() },
            None => Self { stack: tag("stack-name"), id: tag("logical-id") },
        }
    }
}

/// With how many of the nested stacks around the resource show in the service's name or its stack's.
fn fit(subject: &Subject, live: &Live, marks: &Marks) -> Option<(Fit, usize)> {
    let declared = subject.existing().filter(|declared| declared.may_be(live.cluster(), live.name()))?;
    let (stacks, own) = split_id(&subject.id);
    let is_in = |name: &str, id: &str| name.contains(&format!("-{id}-"));
    let fit = match () {
        () if declared.name == live.name() => Fit::Named,
        () if marks.id == own => Fit::Marked,
        () if is_in(live.name(), own) => Fit::Likely,
        () => Fit::Possible,
    };
    Some((fit, stacks.split(SEPARATOR).filter(|stack| is_in(live.name(), stack) || is_in(&marks.stack, stack)).count()))
}

/// Takes from the template what a saved reply cannot hold, or was not asked for.
fn completed(mut service: Value, declared: &Declared) -> Observed {
    let from_template = |path| {
        let row = policy::row(path);
        wire::to_api(row.shape(), declared.properties().get(path))
    };
    let untagged = service["tags"].is_null() && !declared.properties().tags().is_empty();
    if untagged {
        service["tags"] = from_template("Tags");
    }
    let mut revision = json!({});
    for row in ROWS.iter().filter(|row| row.source == policy::Source::Revision) {
        revision[row.api] = from_template(row.path);
    }
    let note = "The live file has no tags, so they are taken to be the template's. Save it with --include TAGS.";
    Observed::Found { live: Live::new(service).with_revision(revision), note: untagged.then(|| note.into()) }
}

pub async fn fetch(aws: &Aws, subjects: &[Subject]) -> Result<Lives> {
    let mut lives = Lives::new();
    for subject in subjects {
        let Some((cluster, name)) = subject.address() else { continue };
        let observed = match crate::account::service(aws, cluster, name).await?.filter(Live::is_active) {
            Some(live) => match observe::with_revision(aws, &live).await {
                Ok(live) => Observed::Found { live, note: None },
                Err(error) => {
                    Observed::Found { live, note: Some(format!("Its service revision is not known: {error}")) }
                }
            },
            None => Observed::Missing,
        };
        lives.insert(subject.id.clone(), observed);
    }
    Ok(lives)
}
