//! A plan for a pull request comment. Nothing from a template can become markup, a link or a mention.

use super::report::{HOW_TO_APPLY, RESET, Report, ServiceReport, readable};
use crate::terminal::{counted, printable};

pub fn render(report: &Report) -> String {
    let mut blocks = vec![format!("## ecs-delta plan: {}", report.summary())];
    blocks.extend(report.services.iter().flat_map(service));
    blocks.extend(bullets(&report.assumptions).map(|list| folded("What was assumed", &list)));
    blocks.join("\n\n") + "\n"
}

fn service(service: &ServiceReport) -> Vec<String> {
    let mut blocks = vec![format!("### {}: {}", code(&service.logical_id), prose(&service.headline))];
    blocks.extend(service.refusal.iter().map(|refusal| format!("> **Refused.** {}", prose(refusal))));
    let task_changes = service.task_changes.iter().map(|change| format!("- {}", code(&change.summary())));
    blocks.extend(task_changes.reduce(|all, next| all + "\n" + &next));
    let changes = service.changes.iter().map(|line| {
        let reset = if line.reset { format!("; {RESET}") } else { String::new() };
        vec![code(&line.path), code(&line.old), code(&line.new), prose(&line.route) + &reset]
    });
    blocks.extend(table(&["Property", "Old", "New", "Route"], changes));

    let calls = service.calls.iter().zip(1..).map(|(call, number)| {
        let (input, appspec) = readable(call);
        let appspec = appspec.map(|appspec| format!("\n\nAppSpec:\n\n{}", fenced(&appspec))).unwrap_or_default();
        format!("**{number}. {}**\n\n{}{appspec}", call.api, fenced(&input))
    });
    if let Some(calls) = calls.reduce(|all, next| all + "\n\n" + &next) {
        let names: Vec<_> = service.calls.iter().map(|call| call.api.to_string()).collect();
        blocks.push(folded(&format!("{}: {}", counted(names.len(), "call"), names.join(", ")), &calls));
    }
    let drift = service.drift.iter().map(|it| vec![code(&it.path), code(&it.live), code(&it.template)]);
    let drift = table(&["Left alone", "Live", "Template"], drift);
    blocks.extend(drift.map(|drift| format!("{drift}\n\n{HOW_TO_APPLY}")));
    blocks.extend(bullets(&service.notes));
    blocks
}

fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<String> {
    let rows: String = rows.map(|cells| format!("\n| {} |", cells.join(" | "))).collect();
    (!rows.is_empty()).then(|| format!("| {} |\n|{}{rows}", headings.join(" | "), " --- |".repeat(headings.len())))
}

fn bullets(sentences: &[String]) -> Option<String> {
    sentences.iter().map(|sentence| format!("- {}", prose(sentence))).reduce(|all, next| all + "\n" + &next)
}

fn folded(summary: &str, body: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{body}\n\n</details>")
}

/// JSON has escapes of its own for what could end the fence or the fold.
fn fenced(json: &str) -> String {
    let lines: Vec<_> = json.lines().map(printable).collect();
    format!("```json\n{}\n```", lines.join("\n").replace('`', "\\u0060").replace('<', "\\u003c"))
}

fn code(text: &str) -> String {
    let text = printable(text);
    if text.contains(['`', '|', '<', '\\']) { prose(&text) } else { format!("`{text}`") }
}

fn prose(text: &str) -> String {
    // An escaped mention, issue number or address is still linked, unless a zero-width space parts it.
    const APART: &str = "&#8203;";
    let escaped = printable(text).chars().fold(String::new(), |escaped, c| match c {
        '<' => escaped + "&lt;",
        '>' => escaped + "&gt;",
        '&' => escaped + "&amp;",
        '@' => escaped + "@" + APART,
        '#' => escaped + "\\#" + APART,
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' => escaped + "\\" + c.encode_utf8(&mut [0; 4]),
        _ => escaped + c.encode_utf8(&mut [0; 4]),
    });
    escaped.replace("://", &format!(":{APART}//")).replace("www.", &format!("www{APART}."))
}
