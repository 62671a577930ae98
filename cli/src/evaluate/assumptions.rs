//! What an evaluation had to take on trust, gathered into a sentence for each kind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assumed {
    NoLiveState,
    Default,
    NoValue,
    Hidden,
    Condition,
    Exists,
    Loop,
    Store,
    InPlace,
    Macro,
    Broken,
    Unused,
    StoreUnread,
    Unread,
    SameAddress,
    SameFile,
    Inherited,
}

impl Assumed {
    fn lead(self) -> &'static str {
        match self {
            Self::NoLiveState => "Without --live or --stack, these services are taken to match the old template",
            Self::Default => "These parameters take their defaults",
            Self::NoValue => "These parameters have no value (see --parameter), and are taken to be unchanged",
            Self::Hidden => "CloudFormation hides the old value of these parameters, so a given one counts as a change",
            Self::Condition => "These conditions cannot be decided, so an edit to either branch counts",
            Self::Exists => "These resources have a condition that cannot be decided, and are taken to exist",
            Self::Loop => "These loops have an unknown collection, so one item stands for all",
            Self::Store => "These are read at deployment, and are taken to hold what they held last time",
            Self::InPlace => "These resources change, and are taken to keep their ids, attributes and outputs",
            Self::Macro => "These transforms are not run, so what they add or change is not seen",
            Self::Broken => "These expressions cannot be worked out",
            Self::Unused => "These parameters of the file are in neither template, and are ignored",
            Self::StoreUnread => "These could not be read with ssm:GetParameter, so they count as changed",
            Self::Unread => "These may hold services and could not be read, but their inputs are unchanged",
            Self::SameAddress => "These nested stacks keep their template's address, and are taken to keep its content",
            Self::Inherited => "These are not in the old parameter file, and are taken to have had their new values",
            Self::SameFile => {
                "Both templates nest these files, so an edit to them is not seen (check the old ones out in a folder \
                 of their own)"
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Assumptions(Mutex<BTreeMap<Assumed, BTreeSet<String>>>);

impl Assumptions {
    pub fn note(&self, kind: Assumed, subject: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(kind).or_default().insert(subject.into());
    }

    pub fn sentences(&self) -> Vec<String> {
        const NAMED: usize = 8;
        let sentence = |(kind, subjects): (&Assumed, &BTreeSet<String>)| {
            let most = if *kind == Assumed::Unused { subjects.len() } else { NAMED };
            let named: Vec<&str> = subjects.iter().take(most).map(String::as_str).collect();
            let more = subjects.len() - named.len();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            format!("{}: {}{more}.", kind.lead(), named.join(", "))
        };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().map(sentence).collect()
    }
}
