//! Two templates, and all that is known around them.

use super::definition;
use super::listeners::{self, Reached};
use super::live::{self, Lives};
use super::outcome::Setting;
use super::preflight::Preflight;
use super::protected::{self, Protected};
use super::report::Report;
use super::subject::{Subject, subjects};
use super::unseen::Unseen;
use crate::account::Connection;
use crate::evaluate::replacement::Edit;
use crate::evaluate::{Arguments, Context, Scope};
use crate::template::Template;
use anyhow::{Context as _, Result};
use ecs_delta_handler::aws::Aws;
use ecs_delta_handler::model::Tags;
use ecs_delta_handler::runner::ask;
use serde_json::Value;
use std::collections::BTreeSet;

pub struct Comparison<'a> {
    pub(super) templates: [&'a Template; 2],
    pub(super) arguments: [Arguments; 2],
    pub(super) context: Context,
    pub(super) stack_tags: Tags,
}

impl<'a> Comparison<'a> {
    pub fn new(before: &'a Template, after: &'a Template) -> Self {
        let templates = [before, after];
        Self { templates, arguments: Default::default(), context: Context::of(&templates), stack_tags: Tags::new() }
    }

    /// `saved` holds services as DescribeServices gives them, and may be empty.
    pub fn report_offline(&self, saved: &[Value]) -> Result<Report> {
        let edit = self.edit()?;
        let unseen = Unseen::of(&edit);
        let (subjects, arn_prefix) = (subjects(&edit, &unseen)?, edit.before.arn_prefix());
        let lives = live::assign(&subjects, saved)?;
        let listeners = (listeners::reached(&edit, &subjects), protected::edited(&edit));
        Ok(self.report(&subjects, &listeners, &unseen, &lives, &arn_prefix, &Preflight::default()))
    }

    /// Asks the account for the live services, and for what their releases need.
    pub(super) async fn report_online(&self, aws: &Aws) -> Result<Report> {
        let edit = self.edit()?;
        let unseen = Unseen::of(&edit);
        let (subjects, arn_prefix) = (subjects(&edit, &unseen)?, edit.before.arn_prefix());
        let (lives, declared_names) = (live::fetch(aws, &subjects).await?, definition::declared_names(&edit));
        let listeners = (listeners::reached(&edit, &subjects), protected::edited(&edit));
        let pseudo = |name: &str| self.context.pseudo.get(name).map_or("", String::as_str);
        let (region, account) = (pseudo("AWS::Region"), pseudo("AWS::AccountId"));
        let report = ask(aws, |seen| {
            let declared_names = declared_names.clone();
            let preflight = Preflight { seen: Some(seen), declared_names, region, account, ..Preflight::default() };
            let report = self.report(&subjects, &listeners, &unseen, &lives, &arn_prefix, &preflight);
            preflight.conclude(report)
        });
        report.await.ok().context("pre-flight's look-ups did not end")
    }

    /// Reads what the new templates take from Parameter Store. One value may be a nested stack's key to another.
    pub(super) async fn read_store(&mut self, connection: &Connection) -> Result<()> {
        let (noted, mut asked) = (std::mem::take(&mut self.context.assumptions), BTreeSet::new());
        self.context.stored_now = Some(Default::default());
        loop {
            let keys = &self.edit()?.after().stored_keys() - &asked;
            if keys.is_empty() {
                self.context.assumptions = noted;
                return Ok(());
            }
            for key in keys {
                let value = connection.stored(&key).await;
                self.context.stored_now.get_or_insert_default().extend(value.map(|value| (key.clone(), value)));
                asked.insert(key);
            }
        }
    }

    fn edit(&self) -> Result<Edit<'_>> {
        let before = Scope::new(self.templates[0], &self.arguments[0], &self.context)?;
        let after = Scope::succeeding(Some(&before), self.templates[1], &self.arguments[1], &self.context)?;
        Ok(Edit::new(before, after))
    }

    fn report(
        &self,
        subjects: &[Subject],
        (native, protected): &(Vec<Reached>, Vec<Protected>),
        unseen: &Unseen,
        lives: &Lives,
        arn_prefix: &str,
        preflight: &Preflight,
    ) -> Report {
        let (context, stack_tags) = (&self.context, &self.stack_tags);
        let mut services = Setting { context, subjects, lives, stack_tags, arn_prefix, preflight }.reports();
        services.extend(native.iter().map(|it| it.report(lives, preflight, &context.symbols)));
        services.extend(protected.iter().filter_map(|it| it.report(preflight, &context.symbols)));
        services.extend(unseen.reports(&context.symbols));
        let mut assumptions: Vec<_> =
            context.assumptions.sentences().iter().map(|it| context.symbols.reveal(it)).collect();
        let calls = services.iter().flat_map(|service| &service.calls);
        if calls.into_iter().any(|call| call.input.to_string().contains("${")) {
            let legend = "${…} is not known before deployment. Equal expressions are taken to be equal, and different \
                          ones to differ.";
            assumptions.push(legend.into());
        }
        Report { services, assumptions, is_partial: !unseen.is_empty() }
    }
}
