//! A plan for the terminal.

use super::report::{Action, HOW_TO_APPLY, RESET, Report, ServiceReport, readable};
use crate::terminal::{BAD, BOLD, DIM, GOOD, NOTABLE, paint, printable};
use anstyle::Style;

/// A change that is wider takes a line for each value.
const WIDTH: usize = 100;

pub fn render(report: &Report) -> String {
    let mut paragraphs: Vec<String> = report.services.iter().flat_map(service).collect();
    paragraphs.extend(list("", "Assumed", report.assumptions.iter().map(|it| printable(it))));
    paragraphs.push(paint(BOLD, format!("Plan: {}.", report.summary())));
    paragraphs.join("\n\n") + "\n"
}

fn service(service: &ServiceReport) -> Vec<String> {
    let (sign, style) = match service.action {
        Action::Create => ('+', GOOD),
        Action::Update => ('~', NOTABLE),
        Action::Replace => ('±', BAD),
        Action::Delete => ('-', BAD),
        Action::Refuse => ('!', BAD),
        Action::None => ('=', Style::new()),
    };
    let title = paint(style.bold(), format!("{sign} {}", service.logical_id));
    let mut paragraphs =
        vec![format!("{title} {}: {}", paint(DIM, format!("({})", service.kind)), paint(style, &service.headline))];
    paragraphs.extend(service.refusal.iter().map(|refusal| format!("  {}", paint(BAD, refusal))));
    let task_changes = service.task_changes.iter().map(|change| format!("  {}", paint(BOLD, change.summary())));
    paragraphs.extend(task_changes.reduce(|all, next| all + "\n" + &next));

    let changes = service.changes.iter().map(|line| {
        let route = if line.reset { format!("[{}; {RESET}]", line.route) } else { format!("[{}]", line.route) };
        let wide = line.path.len() + line.old.len() + line.new.len() > WIDTH;
        let [path, old, new, route] = [(BOLD, &line.path), (BAD, &line.old), (GOOD, &line.new), (DIM, &route)]
            .map(|(style, text)| paint(style, text));
        if wide {
            format!("  {path}  {route}\n      {old}\n    → {new}")
        } else {
            format!("  {path}: {old} → {new}  {route}")
        }
    });
    paragraphs.extend(changes.reduce(|all, next| all + "\n" + &next));

    for (call, number) in service.calls.iter().zip(1..) {
        let (input, appspec) = readable(call);
        paragraphs.push(format!("  {} {}", paint(BOLD, format!("{number}. {}", call.api)), indented(&input)));
        paragraphs.extend(appspec.map(|appspec| format!("     {} {}", paint(BOLD, "AppSpec"), indented(&appspec))));
    }
    let drift = service
        .drift
        .iter()
        .map(|it| printable(&format!("{}: {} live, {} in the template", it.path, it.live, it.template)));
    let drift = list("  ", "Live values that differ, and are left alone", drift);
    paragraphs.extend(drift.map(|drift| format!("{drift}\n  {}", paint(DIM, HOW_TO_APPLY))));
    paragraphs.extend(list("  ", "Notes", service.notes.iter().map(|it| printable(it))));
    paragraphs
}

fn indented(json: &str) -> String {
    json.lines().map(printable).collect::<Vec<_>>().join("\n     ")
}

fn list(indent: &str, title: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let items: String = items.map(|item| format!("\n{indent}- {item}")).collect();
    (!items.is_empty()).then(|| format!("{indent}{}{items}", paint(BOLD, format!("{title}:"))))
}
