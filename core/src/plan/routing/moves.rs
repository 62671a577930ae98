//! Which settings of a listener or a rule an update writes, what it saves first, and what its rollback restores.

use super::actions::{without_groups, without_secret};
use crate::json::JsonExt;
use crate::plan::changes::touched;
use crate::policy::{Route, Row, rows_of};
use crate::properties::Properties;
use crate::records::Journal;
use crate::view::{Router, Tagged, keyed};
use serde_json::Value;
use std::collections::BTreeSet;

/// These two have calls of their own.
pub const PRIORITY: &str = "Priority";
pub const ATTRIBUTES: &str = "ListenerAttributes";
/// A protocol without TLS takes these with it.
const TLS_SETTINGS: [&str; 4] = ["Certificates", "SslPolicy", "AlpnPolicy", "MutualAuthentication"];

/// Whether the reply to a write that changes nothing shows the row. SetRulePriorities leaves transforms out.
pub fn is_in_replies(row: &Row) -> bool {
    ![PRIORITY, ATTRIBUTES, "Transforms"].contains(&row.path)
}

#[derive(Clone, Debug)]
pub struct Move {
    pub row: &'static Row,
    /// Null resets it. Attributes are an object of those that move.
    pub to: Value,
}

/// A rollback's `previous` is the template that failed.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub previous: &'a Properties,
    pub desired: &'a Properties,
    pub is_rollback: bool,
}

impl Edit<'_> {
    /// The touched settings, and those that a new protocol may drop.
    pub fn rows(&self) -> Vec<&'static Row> {
        let drops = |row: &Row| TLS_SETTINGS.contains(&row.path) && self.touches("Protocol");
        let settings =
            rows_of(self.desired.kind()).iter().filter(|row| row.route(self.desired.controller()) == Route::Setting);
        settings.filter(|row| self.touches(row.path) || drops(row)).collect()
    }

    pub fn touches(&self, path: &str) -> bool {
        match path {
            ATTRIBUTES => !self.attribute_keys().is_empty(),
            _ => touched(self.previous, self.desired).any(|row| row.path == path),
        }
    }

    fn attribute_keys(&self) -> BTreeSet<String> {
        let keys = [self.previous, self.desired].into_iter().flat_map(|side| keyed(side.get(ATTRIBUTES)).into_keys());
        keys.filter(|key| attribute(self.previous, key) != attribute(self.desired, key)).collect()
    }

    fn is_actions(&self, row: &Row) -> bool {
        row.path == self.desired.kind().actions()
    }

    /// A row's meaning, as far as a reply can show it and this edit concerns it. It is fit to be saved in a tag.
    fn shown(&self, row: &Row, side: &Properties) -> Value {
        match row.path {
            ATTRIBUTES => self.attribute_keys().iter().map(|key| (key.clone(), attribute(side, key))).collect(),
            path if self.is_actions(row) => without_secret(side.meaning().get(path)),
            path => side.meaning().get(path).clone(),
        }
    }

    fn is_alike(&self, row: &Row, one: &Value, other: &Value) -> bool {
        if self.is_actions(row) { without_groups(one) == without_groups(other) } else { one == other }
    }

    /// The actions are judged when they are built, with their groups and their secret.
    fn is_surely_live(&self, row: &Row, wanted: &Value, now: &Value, is_current: bool) -> bool {
        now == wanted && is_current && is_in_replies(row) && !self.is_actions(row)
    }

    /// The rows that are live otherwise than the previous template left them. That is drift, or an old view.
    pub fn surprises(&self, live: &Router) -> Vec<&'static Row> {
        let is_surprising =
            |row: &&Row| !self.is_alike(row, &self.shown(row, self.previous), &self.shown(row, &live.settings));
        self.rows().into_iter().filter(is_surprising).collect()
    }

    /// Notes what an update is about to write. What looks live is left out only where the view `is_current`.
    pub fn note(&self, journal: &mut Journal, live: &Router, is_current: bool) {
        for row in self.rows() {
            let [old, new, now] = [self.previous, self.desired, &live.settings].map(|side| self.shown(row, side));
            if !self.is_surely_live(row, &new, &now, is_current) && (self.touches(row.path) || now != old) {
                // An old read's target groups would pass for a release's doing.
                let has_drifted = if is_current { now != old } else { !self.is_alike(row, &now, &old) };
                journal.note(row, has_drifted.then_some(now), None);
            }
        }
    }

    /// A rollback's rows that show neither the update's value nor the one before it.
    pub fn changed_since(&self, journal: &Journal, live: &Router) -> Vec<&'static Row> {
        let narrowed = self.narrowed(journal, live, false);
        let is_narrowed = |row: &&Row| {
            journal.has_written(row)
                && (!narrowed.has_written(row) || self.restored(row, &narrowed) != self.restored(row, journal))
        };
        self.rows().into_iter().filter(is_narrowed).collect()
    }

    /// The update's journal, without what somebody has changed since, or what a current view shows never landed.
    pub fn narrowed(&self, journal: &Journal, live: &Router, is_current: bool) -> Journal {
        let mut narrowed = journal.clone();
        for row in self.rows().into_iter().filter(|row| journal.has_written(row)) {
            let [put, now] = [self.previous, &live.settings].map(|side| self.shown(row, side));
            let mut was = self.restored(row, journal);
            if let Some(attributes) = was.as_object_mut().filter(|_| row.path == ATTRIBUTES) {
                attributes.retain(|key, was| now[key] == put[key] || now[key] == *was);
                narrowed.was.insert(row.code, was);
            } else if self.is_surely_live(row, &was, &now, is_current)
                || (!self.is_alike(row, &now, &put) && !self.is_alike(row, &now, &was))
            {
                narrowed.wrote.retain(|code| code != row.code);
            }
        }
        narrowed
    }

    /// Whether a rollback's update may have overwritten an OIDC secret that only AWS had.
    pub fn loses_secret(&self, journal: &Journal) -> bool {
        let restores_client =
            |it: &Move| it.to.items().iter().any(|action| action.get("AuthenticateOidcConfig").is_some());
        self.previous.secrets().next().is_some()
            && self.desired.secrets().next().is_none()
            && self.moves(journal).iter().any(restores_client)
    }

    /// Stands in for the journal of an update that had no room for one.
    pub fn presumed_journal(&self) -> Journal {
        let codes: String = self.rows().iter().filter(|row| self.touches(row.path)).map(|row| row.code).collect();
        Journal { wrote: codes + "T", ..Journal::default() }
    }

    fn restored(&self, row: &Row, journal: &Journal) -> Value {
        journal.was.get(&row.code).cloned().unwrap_or_else(|| self.shown(row, self.desired))
    }

    pub fn moves(&self, journal: &Journal) -> Vec<Move> {
        let rows = self.rows().into_iter().filter(|row| journal.has_written(row));
        let to = |row: &Row| match journal.was.get(&row.code).filter(|_| self.is_rollback) {
            Some(saved) => saved.clone(),
            None if row.path == ATTRIBUTES => self.shown(row, self.desired),
            None if self.desired.meaning().get(row.path).is_null() => Value::Null,
            None => self.desired.get(row.path).clone(),
        };
        rows.filter(|row| self.is_rollback || self.touches(row.path)).map(|row| Move { row, to: to(row) }).collect()
    }
}

/// An attribute that a template does not set has its default.
fn attribute(side: &Properties, key: &str) -> String {
    keyed(side.get(ATTRIBUTES)).remove(key).unwrap_or_else(|| default_attribute(key).into())
}

/// The API model gives these; the rest are empty.
fn default_attribute(key: &str) -> &'static str {
    match key {
        "tcp.idle_timeout.seconds" => "350",
        "routing.http.response.server.enabled" => "true",
        "send_tcp_reset.on_idle_timeout.enabled" => "false",
        _ => "",
    }
}

/// A listener lists all that its protocol has. AWS would refuse the reset of another, and so wedge a rollback.
pub fn without_idle_resets(attributes: &Value, live: &Router) -> Value {
    let (listed, entries) = (keyed(live.settings.get(ATTRIBUTES)), attributes.as_object().into_iter().flatten());
    let needed = entries.filter(|(key, value)| listed.contains_key(*key) || *value != default_attribute(key));
    needed.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// The settings that the template has and the live listener or rule has otherwise.
pub fn differences(desired: &Properties, live: &Router) -> Vec<&'static str> {
    let nothing = Properties::parse_as(live.kind(), &Value::Null, false);
    let edit = Edit { previous: &nothing, desired, is_rollback: false };
    let differs = |row: &&Row| {
        let [wanted, now] = [desired, &live.settings].map(|side| edit.shown(row, side));
        !wanted.is_blank() && !edit.is_alike(row, &wanted, &now)
    };
    edit.rows().into_iter().filter(differs).map(|row| row.path).collect()
}
