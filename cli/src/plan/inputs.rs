//! Sets a comparison up from the command line's files, parameters and stack.

use super::{Comparison, Options, Report, live};
use crate::account::Stack;
use crate::evaluate::symbols::MASK;
use crate::evaluate::{Arguments, Assumed};
use crate::template::assembly::Assembly;
use crate::template::parameters::{self, Declared, Parameters, Reader};
use crate::template::{Source, Template, deployed};
use anyhow::{Context as _, Result, ensure};
use ecs_delta_handler::json::JsonExt;
use std::collections::BTreeSet;
use std::path::Path;

pub fn from_files(options: &Options, old_path: &Path) -> Result<Report> {
    let [before, after] = read_pair(old_path, &options.after)?;
    let mut comparison = Comparison::new(&before, &after);
    let mut saved = Vec::new();
    for path in &options.live {
        saved.extend(live::parse_file(&Source::read(path)?)?);
    }
    comparison.context.pseudo.extend(options.account.region.clone().map(|region| ("AWS::Region".into(), region)));
    comparison.context.locate(saved.first().map_or("", |service| service["clusterArn"].text()));
    comparison.arguments = comparison.both_arguments(options, old_path)?;
    comparison.note_shared_files();
    comparison.report_offline(&saved)
}

pub async fn from_stack(options: &Options, name: &str) -> Result<Report> {
    let path = if options.after.is_dir() { &Assembly::read(&options.after)?.file_of(name)? } else { &options.after };
    let after = Template::read(path)?.follow(path)?;
    let connection = options.account.connect().await?;
    let mut stack = Stack::fetch(&connection.aws, name).await?;
    deployed::restore_non_ascii(&mut stack.template, &after);
    let mut comparison = Comparison::new(&stack.template, &after);
    stack.inform(&connection.aws, &mut comparison.context, &comparison.templates).await;
    comparison.stack_tags = stack.tags.clone();
    // A parameter that is not given keeps its value, as with `aws cloudformation deploy`.
    let mut new = stack.arguments.clone();
    for (name, value) in
        comparison.given(&after, new_file(options)?.as_ref(), options.config_env.as_deref(), &options.parameter)?
    {
        if value.is_some() && new.insert(name.clone(), value) == Some(None) {
            comparison.context.assumptions.note(Assumed::Hidden, &name);
        }
    }
    comparison.arguments = [stack.arguments.clone(), new];
    comparison.read_store(&connection).await?;
    comparison.report_online(&connection.aws).await
}

/// Two templates with their nested stacks. A CDK app of several stacks is read as one that nests them all.
fn read_pair(before: &Path, after: &Path) -> Result<[Template; 2]> {
    let app = |path: &Path| path.is_dir().then(|| Assembly::read(path)).transpose();
    let (new_app, old_app) = (app(after)?, app(before)?);
    if let (Some(old), Some(new)) = (&old_app, &new_app)
        && !old.is_one_stack_with(new)
    {
        return Ok([old.as_template(new)?, new.as_template(old)?]);
    }
    let file = |path: &Path, app: &Option<Assembly>| match app {
        None => Ok(path.to_owned()),
        Some(app) => app.only_stack().with_context(|| {
            format!("{} has several stacks; give the template of one, or a cdk.out on both sides", path.display())
        }),
    };
    let (after, before) = (file(after, &new_app)?, file(before, &old_app)?);
    let (new, old) = (Source::read(&after)?, Source::read(&before)?);
    let [old, new] = Template::parse_pair(&[old, new])?;
    Ok([old.follow(&before)?, new.follow(&after)?])
}

fn new_file(options: &Options) -> Result<Option<Source>> {
    match (&options.parameters, &options.config_env) {
        (None, Some(_)) => Source::read(&parameters::find_samconfig(&options.after)?).map(Some),
        (file, _) => file.as_deref().map(parameters::source).transpose(),
    }
}

impl Comparison<'_> {
    /// The old values are the new ones where nothing else is said, but a samconfig of its own says everything.
    fn both_arguments(&mut self, options: &Options, old_path: &Path) -> Result<[Arguments; 2]> {
        let ([before, after], environment, new_file) =
            (self.templates, options.config_env.as_deref(), new_file(options)?);
        let old_file = match &options.before_parameters {
            None if options.parameters.is_none() && environment.is_some() => {
                Some(parameters::find_samconfig(old_path)?)
            }
            file => file.clone(),
        };
        let old_file = old_file.as_deref().map(parameters::source).transpose()?;
        let is_whole = old_file.as_ref().is_some_and(parameters::is_samconfig);
        let new = self.given(after, new_file.as_ref(), environment, &options.parameter)?;
        let mut old = if is_whole { self.given(after, None, None, &options.parameter)? } else { new.clone() };
        let own = self.given(before, old_file.as_ref(), environment.filter(|_| is_whole), &options.before_parameter)?;
        for name in old.keys().filter(|name| old_file.is_some() && !own.contains_key(*name)) {
            self.context.assumptions.note(Assumed::Inherited, name);
        }
        old.extend(own);
        Ok([old, new])
    }

    /// Values that `template` must accept. A file may serve several templates, but an unknown name on
    /// the command line is a slip.
    fn given(
        &mut self,
        template: &Template,
        file: Option<&Source>,
        config_env: Option<&str>,
        arguments: &[String],
    ) -> Result<Arguments> {
        let templates = self.templates;
        let is_declared = &|name: &str| {
            name.starts_with("AWS::") || templates.iter().any(|it| it.value["Parameters"].get(name).is_some())
        };
        let declared = Declared { has: is_declared, hides: &|name| self.context.secrets.contains(name) };
        let mut given = file.map_or(Ok(Parameters::new()), |file| Reader { declared, config_env }.read(file))?;
        for name in given.keys().filter(|name| !is_declared(name)) {
            self.context.assumptions.note(Assumed::Unused, name);
        }
        let mut unknown = Vec::new();
        for argument in arguments {
            let pairs = parameters::in_argument(argument, declared).context("--parameter")?;
            unknown.extend(pairs.iter().map(|(name, _)| name.clone()).filter(|name| !is_declared(name)));
            given.extend(pairs);
        }
        ensure!(
            unknown.is_empty(),
            "--parameter {}: neither template has a parameter of that name",
            unknown.join(", ")
        );
        self.context.pseudo.extend(given.extract_if(.., |name, _| name.starts_with("AWS::")));
        // Saved describe-stacks output has the mask in place of a NoEcho value.
        let given: Arguments =
            given.into_iter().map(|(name, value)| (name, Some(value).filter(|it| it != MASK))).collect();
        for (name, value) in given.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            parameters::check(name, value, &template.value["Parameters"][name])
                .with_context(|| format!("{} does not take the value given", template.source.name))?;
        }
        Ok(given)
    }

    /// An old template that was saved beside the new one finds the new nested templates.
    fn note_shared_files(&self) {
        let real = |template: &Template| template.source.path().canonicalize().ok();
        let [before, after] = self.templates;
        let old: BTreeSet<_> = before.family().into_iter().filter_map(real).collect();
        let shared = after.family().into_iter().filter(|it| real(it).is_some_and(|path| old.contains(&path)));
        for template in shared.filter(|_| real(before) != real(after)) {
            self.context.assumptions.note(Assumed::SameFile, &template.source.name);
        }
    }
}
