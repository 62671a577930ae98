//! Searches an account for the deployment group of a service, a batch at a time, so that the search
//! survives throttling and the end of an invocation.

use crate::aws::{Api, Call};
use crate::json::JsonExt;
use crate::observe;
use crate::seen::{Halt, Look, Need, Seen, Step};
use crate::view::{Live, deploys};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The most that one batch call takes, and that one page holds.
const BATCH: usize = 100;
const APPLICATIONS_AT_ONCE: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    listed: bool,
    next_token: Option<String>,
    /// Applications whose platform is not known yet, likeliest last.
    unsorted: Vec<String>,
    /// ECS applications yet to be searched, each with its next page's token.
    pending: Vec<(String, Option<String>)>,
}

impl Search {
    /// Ends with the group, or with None if there is none.
    pub fn step<'a>(&mut self, seen: &'a Seen, live: &Live, stack_name: &str) -> Step<Option<&'a Value>> {
        if !self.listed {
            let page = seen.read(Api::ListApplications, paged(json!({}), &self.next_token))?;
            self.unsorted.extend(page["applications"].items().iter().map(|name| name.text().into()));
            self.unsorted.sort_by_cached_key(|name| likeness(name, live, stack_name));
            self.next_token = page["nextToken"].some_text().map(String::from);
            self.listed = self.next_token.is_none();
        } else if !self.pending.is_empty() {
            if let Some(info) = self.search_applications(seen, live)? {
                return Ok(Some(info));
            }
        } else if !self.unsorted.is_empty() {
            self.sort_applications(seen)?;
        } else {
            return Ok(None);
        }
        Err(Halt::Again)
    }

    /// Keeps the ECS ones among the next batch of applications.
    fn sort_applications(&mut self, seen: &Seen) -> Step {
        let rest = self.unsorted.len().saturating_sub(BATCH);
        // A role narrowed to some applications is denied the whole batch.
        let input = json!({ "applicationNames": self.unsorted[rest..] });
        let known = observe::unless_refused(seen.read(Api::BatchGetApplications, input))?.unwrap_or(&Value::Null);
        let is_other = |name: &str| {
            known["applicationsInfo"].items().iter().any(|info| {
                info["applicationName"] == name && info["computePlatform"].some_text().is_some_and(|it| it != "ECS")
            })
        };
        self.pending = self.unsorted.drain(rest..).filter(|name| !is_other(name)).map(|name| (name, None)).collect();
        Ok(())
    }

    /// Looks through one page of groups in each of the next few applications. One that is denied is skipped.
    fn search_applications<'a>(&mut self, seen: &'a Seen, live: &Live) -> Step<Option<&'a Value>> {
        let batch = self.pending.split_off(self.pending.len().saturating_sub(APPLICATIONS_AT_ONCE));
        let pages: Vec<_> =
            batch.iter().map(|(application, token)| search_page(seen, live, application, token)).collect();
        let looks =
            pages.iter().filter_map(|page| if let Err(Halt::Look(looks)) = page { Some(looks.clone()) } else { None });
        seen.gather(looks.flatten())?;
        let (mut found, mut trouble) = (None, None);
        for ((application, token), page) in batch.into_iter().zip(pages) {
            match page {
                Ok((None, next)) => self.pending.extend(next.map(|next| (application, Some(next)))),
                Ok((info, _)) => {
                    found = info;
                    self.pending.push((application, token));
                }
                Err(halt @ Halt::Trouble(_)) => {
                    trouble = Some(halt);
                    self.pending.push((application, token));
                }
                Err(_) => {}
            }
        }
        trouble.filter(|_| found.is_none()).map_or(Ok(found), Err)
    }
}

/// The group, if it is on this page, and the next page's token.
fn search_page<'a>(
    seen: &'a Seen,
    live: &Live,
    application: &str,
    token: &Option<String>,
) -> Step<(Option<&'a Value>, Option<String>)> {
    let page = seen.read(Api::ListDeploymentGroups, paged(json!({ "applicationName": application }), token))?;
    let batches = page["deploymentGroups"].items().chunks(BATCH).map(|names| {
        Call::new(
            Api::BatchGetDeploymentGroups,
            json!({ "applicationName": application, "deploymentGroupNames": names }),
        )
    });
    seen.gather(batches.clone().map(|call| Look { call, need: Need::Once }))?;
    for call in batches {
        let groups = seen.read(call.api, call.input)?["deploymentGroupsInfo"].items();
        if let Some(info) = groups.iter().find(|info| deploys(info, live)) {
            return Ok((Some(info), None));
        }
    }
    Ok((None, page["nextToken"].some_text().map(String::from)))
}

fn paged(mut input: Value, token: &Option<String>) -> Value {
    if let Some(token) = token {
        input["nextToken"] = token.as_str().into();
    }
    input
}

/// Applications tend to be named after their service, stack or cluster.
fn likeness(application: &str, live: &Live, stack: &str) -> [bool; 3] {
    [live.name(), stack, live.cluster()].map(|name| application.to_lowercase().contains(&name.to_lowercase()))
}
