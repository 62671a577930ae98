//! The value of each of the template's parameters: given, kept from the stack, or the default.

use super::bundle;
use super::installed::Installed;
use crate::template::parameters::{self, Declared, Parameters, Reader};
use crate::template::scalar_text;
use anyhow::{Context, Result, ensure};
use std::path::Path;

pub fn given(file: Option<&Path>, arguments: &[String]) -> Result<Parameters> {
    let template = bundle::template()?;
    let definitions = &template.value["Parameters"];
    let declared = Declared { has: &|name| definitions.get(name).is_some(), hides: &|_| false };
    let mut given = match file {
        Some(path) => Reader { declared, config_env: None }.read(&parameters::source(path)?)?,
        None => Parameters::new(),
    };
    for argument in arguments {
        given.extend(parameters::in_argument(argument, declared).context("--parameter")?);
    }
    let known: Vec<_> = template.parameter_names().map(String::as_str).collect();
    let unknown: Vec<_> = given.keys().map(String::as_str).filter(|name| !known.contains(name)).collect();
    ensure!(unknown.is_empty(), "the installer has no parameter {}; it takes {}", unknown.join(", "), known.join(", "));
    for (name, value) in &given {
        parameters::check(name, value, &definitions[name])?;
    }
    Ok(given)
}

pub struct Arguments<'a> {
    pub values: Parameters,
    pub installed: Option<&'a Installed>,
}

impl<'a> Arguments<'a> {
    pub fn new(given: Parameters, installed: Option<&'a Installed>) -> Result<Self> {
        let template = bundle::template()?;
        let value = |name: &String| {
            let known = given.get(name).or_else(|| installed?.parameters.get(name)).cloned();
            Some((name.clone(), known.or_else(|| scalar_text(&template.value["Parameters"][name]["Default"]))?))
        };
        Ok(Self { values: template.parameter_names().filter_map(value).collect(), installed })
    }

    pub fn get(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    /// What the stack has now.
    pub fn before(&self, name: &str) -> Option<&str> {
        self.installed?.parameters.get(name).map(String::as_str)
    }
}
