//! Prints one look after another: in place on a terminal, and only what has changed in a pipe.

use crate::release::Report;
use crate::terminal::{self, printable};
use ecs_delta_core::observe::Place;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::time::Instant;

pub struct Screen {
    is_watching: bool,
    is_json: bool,
    on_terminal: bool,
    began: Instant,
    /// By service, the lines of the last look.
    shown: BTreeMap<String, Vec<String>>,
    shown_json: Value,
}

impl Screen {
    pub fn new(is_watching: bool, is_json: bool) -> Self {
        let on_terminal = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let (shown, shown_json) = Default::default();
        Self { is_watching, is_json, on_terminal, began: Instant::now(), shown, shown_json }
    }

    /// `awaited` are the services whose next deployment has not begun.
    pub fn show(&mut self, reports: &[&Report], awaited: &[&Place]) -> io::Result<()> {
        if self.is_json {
            return self.show_json(reports);
        }
        let name = |Place { cluster, name }: &Place| printable(&format!("{cluster}/{name}"));
        let waiting = |place: &&Place| (name(place), vec![format!("Waiting for a deployment of {}.", name(place))]);
        let known = reports.iter().map(|it| (name(&Place::of(&it.live)), it.lines(self.on_terminal)));
        let blocks: Vec<_> = known.chain(awaited.iter().map(waiting)).collect();
        let text = if self.is_watching && !self.on_terminal { self.changes(&blocks) } else { whole(&blocks) };
        if self.is_watching && self.on_terminal {
            // To the top left, and clear. This is no colour, so it must not be stripped with it.
            io::stdout().write_all(b"\x1b[H\x1b[J")?;
        }
        self.shown = blocks.into_iter().collect();
        terminal::print(&text)
    }

    fn changes(&self, blocks: &[(String, Vec<String>)]) -> String {
        let seconds = self.began.elapsed().as_secs();
        let mut text = String::new();
        for (name, lines) in blocks {
            let service = if blocks.len() > 1 { format!("{name} ") } else { String::new() };
            for line in lines.iter().filter(|line| self.shown.get(name).is_none_or(|shown| !shown.contains(line))) {
                text += &format!("{:02}:{:02} {service}{line}\n", seconds / 60, seconds % 60);
            }
        }
        text
    }

    fn show_json(&mut self, reports: &[&Report]) -> io::Result<()> {
        let document = json!({ "services": reports.iter().map(|it| it.to_json()).collect::<Value>() });
        if document == self.shown_json {
            return Ok(());
        }
        let text = if self.is_watching { format!("{document}\n") } else { format!("{document:#}\n") };
        self.shown_json = document;
        terminal::print(&text)
    }
}

fn whole(blocks: &[(String, Vec<String>)]) -> String {
    blocks.iter().map(|(_, lines)| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}
