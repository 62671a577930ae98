//! The `parameter_overrides` that `sam deploy` takes from its configuration file.

use super::Parameters;
use super::assignments::in_overrides;
use super::file::text_of;
use crate::template::Source;
use crate::template::syntax::Document;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::path::{Path, PathBuf};

const NAMES: [&str; 3] = ["samconfig.toml", "samconfig.yaml", "samconfig.yml"];
const MOST_INCLUDED: usize = 100;

/// The configuration beside a template, or else in the working folder.
pub fn find_samconfig(template: &Path) -> Result<PathBuf> {
    let folders = [template.parent().unwrap_or(template), Path::new("")];
    let mut candidates = folders.into_iter().flat_map(|folder| NAMES.map(|name| folder.join(name)));
    let found = candidates.find(|path| path.is_file());
    found.context("--config-env: there is no samconfig.toml or .yaml here; name the file with --parameters")
}

fn is_toml(source: &Source) -> bool {
    source.name.to_lowercase().ends_with(".toml") || source.text.contains(".parameters]")
}

fn document(source: &Source) -> Result<Value> {
    if !is_toml(source) {
        return Ok(Document::parse(source)?.root.value());
    }
    // The parser's own rendering quotes the line, which may hold a secret.
    toml::from_str(&source.text).map_err(|error| {
        source.error_at(error.span().map_or(0, |span| span.start), format!("invalid TOML: {}", error.message().trim()))
    })
}

pub fn is_samconfig(source: &Source) -> bool {
    !matches!(parse(source), Ok(None))
}

/// None for any other kind of file.
pub fn parse(source: &Source) -> Result<Option<Value>> {
    let config = if is_toml(source) { document(source)? } else { document(source).unwrap_or_default() };
    let is_named = Path::new(&source.name).file_name().is_some_and(|name| NAMES.iter().any(|it| name == *it));
    let is_config = config.is_object() && (is_named || environments(&config).next().is_some());
    Ok(is_config.then_some(config))
}

fn environments(config: &Value) -> impl Iterator<Item = &str> {
    let has_settings =
        |commands: &Value| commands.as_object().into_iter().flatten().any(|(_, it)| it["parameters"].is_object());
    config.as_object().into_iter().flatten().filter(move |(_, it)| has_settings(it)).map(|(name, _)| name.as_str())
}

pub fn overrides(source: &Source, config: &Value, environment: &str) -> Result<Parameters> {
    let known: Vec<_> = environments(config).collect();
    ensure!(!known.is_empty(), "{} has no section such as default.deploy.parameters", source.name);
    ensure!(
        known.contains(&environment),
        "{} has no environment {environment}; give --config-env one of: {}",
        source.name,
        known.join(", ")
    );
    let of = |command: &str| config[environment][command]["parameters"].get("parameter_overrides");
    let mut gathered = Gathered::default();
    let written = of("deploy").or_else(|| of("global")).unwrap_or(&Value::Null);
    gathered.add(source, written).with_context(|| format!("{}: parameter_overrides of {environment}", source.name))?;
    Ok(gathered.parameters)
}

#[derive(Default)]
struct Gathered {
    parameters: Parameters,
    files: usize,
}

impl Gathered {
    /// Words, a mapping, a `file://` with more of either, or a list of those. The later value wins.
    fn add(&mut self, source: &Source, written: &Value) -> Result<()> {
        match written {
            Value::Null => {}
            Value::Array(items) => items.iter().try_for_each(|item| self.add(source, item))?,
            Value::String(text) => match text.strip_prefix("file://") {
                Some(path) => self.include(&Path::new(&source.name).with_file_name(path))?,
                None => self.parameters.extend(in_overrides(text)?),
            },
            Value::Object(members) => {
                for (name, value) in members {
                    match name.as_str() {
                        "$include" => self.add(source, value)?,
                        _ => self.parameters.extend([text_of(name, value)?]),
                    }
                }
            }
            _ => bail!("expected text, a list or a mapping"),
        }
        Ok(())
    }

    fn include(&mut self, path: &Path) -> Result<()> {
        self.files += 1;
        ensure!(
            self.files <= MOST_INCLUDED,
            "{} includes itself, or comes after {MOST_INCLUDED} files",
            path.display()
        );
        let source = Source::read(path)?;
        self.add(&source, &document(&source)?)
    }
}
