//! Imports between source files run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn the_core_has_no_import_circle() {
    assert_no_circle("../core/src");
}

#[test]
fn the_simulator_has_no_import_circle() {
    assert_no_circle("src");
}

/// The segments of a path, such as `["ecs", "tasks"]`.
type Segments = Vec<String>;
type Graph<'a> = BTreeMap<&'a Segments, BTreeSet<&'a Segments>>;

/// `folder` holds a library's `lib.rs`, and is relative to this crate.
fn assert_no_circle(folder: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut files = BTreeMap::new();
    read_module(&root, Vec::new(), &mut files);
    let mut graph = Graph::new();
    for (module, file) in &files {
        let targets = file.paths.iter().filter_map(|path| {
            let path = resolve(path, file, &files)?;
            (0..=path.len()).rev().find_map(|length| files.get_key_value(&path[..length])).map(|(target, _)| target)
        });
        graph.insert(module, targets.filter(|target| *target != module).collect());
    }
    assert!(graph.values().any(|targets| !targets.is_empty()), "found no imports in {folder}");
    let mut cleared = BTreeSet::new();
    if let Some(circle) = graph.keys().find_map(|module| find_circle(&graph, module, &mut Vec::new(), &mut cleared)) {
        let names: Vec<_> = circle.iter().map(|module| files[*module].name.display().to_string()).collect();
        panic!("files in {folder} import each other in a circle: {}", names.join(" -> "));
    }
}

fn find_circle<'a>(
    graph: &Graph<'a>,
    module: &'a Segments,
    trail: &mut Vec<&'a Segments>,
    cleared: &mut BTreeSet<&'a Segments>,
) -> Option<Vec<&'a Segments>> {
    if let Some(start) = trail.iter().position(|earlier| *earlier == module) {
        return Some([&trail[start..], &[module]].concat());
    }
    if !cleared.insert(module) {
        return None;
    }
    trail.push(module);
    let circle = graph[module].iter().find_map(|next| find_circle(graph, next, trail, cleared));
    trail.pop();
    circle
}

#[derive(Default)]
struct File {
    name: PathBuf,
    paths: Vec<Written>,
    /// What each `use` binds, so that `use crate::a;` and `a::b::c()` reach `a/b.rs`.
    bindings: BTreeMap<String, Written>,
}

/// A path as it is written, and the module that it is written in.
#[derive(Clone)]
struct Written {
    module: Segments,
    path: Segments,
}

/// The path from the crate's root, unless it leads out of the crate or to a local name.
fn resolve(written: &Written, file: &File, files: &BTreeMap<Segments, File>) -> Option<Segments> {
    let from_root = |Written { module, path }: &Written| {
        let is_child = files.contains_key(&[module, &path[..1]].concat());
        let mut full = module.clone();
        for segment in path {
            match segment.as_str() {
                "crate" => full.clear(),
                "super" => drop(full.pop()),
                "self" => {}
                name => full.push(name.into()),
            }
        }
        (is_child || matches!(path[0].as_str(), "crate" | "super" | "self")).then_some(full)
    };
    from_root(written).or_else(|| {
        let bound = from_root(file.bindings.get(&written.path[0])?)?;
        Some([&bound, &written.path[1..]].concat())
    })
}

/// Reads a module's file, and those of the modules that it declares outside `#[cfg(test)]`.
fn read_module(root: &Path, module: Segments, files: &mut BTreeMap<Segments, File>) {
    let stem: PathBuf = module.iter().collect();
    let names =
        if module.is_empty() { vec!["lib.rs".into()] } else { vec![stem.with_extension("rs"), stem.join("mod.rs")] };
    let name = names.into_iter().find(|name| root.join(name).is_file());
    let name = name.unwrap_or_else(|| panic!("no file for the module {module:?} in {}", root.display()));
    let source = fs::read_to_string(root.join(&name)).unwrap();
    let mut file = File { name, ..File::default() };
    let mut children = Vec::new();
    scan(&tokens(&source), &module, &mut file, &mut children);
    files.insert(module, file);
    children.into_iter().for_each(|child| read_module(root, child, files));
}

fn scan<'a>(mut rest: &'a [&'a str], module: &Segments, file: &mut File, children: &mut Vec<Segments>) {
    let child = |name: &str| [module.as_slice(), &[name.into()]].concat();
    let mut test_only = false;
    loop {
        rest = match rest {
            [] => return,
            ["#", "[", ..] => {
                test_only |= rest.starts_with(&["#", "[", "cfg", "(", "test", ")"]);
                split_group(&rest[1..]).1
            }
            ["pub", "(", ..] => split_group(&rest[1..]).1,
            ["pub", after @ ..] => after,
            ["mod", name, ";", after @ ..] => {
                if !std::mem::take(&mut test_only) {
                    children.push(child(name));
                }
                after
            }
            ["mod", name, "{", ..] => {
                let (body, after) = split_group(&rest[2..]);
                if !std::mem::take(&mut test_only) {
                    scan(body, &child(name), file, children);
                }
                after
            }
            // A method's name starts no path, even before a turbofish.
            [".", _, "::", "<", after @ ..] => after,
            ["use", after @ ..] => {
                test_only = false;
                read_path(after, Written { module: module.clone(), path: Vec::new() }, true, file)
            }
            [first, "::", ..] if is_word(first) => {
                read_path(rest, Written { module: module.clone(), path: Vec::new() }, false, file)
            }
            [_, after @ ..] => {
                test_only = false;
                after
            }
        };
    }
}

/// Records one path, or each path of a `use` tree, and returns the tokens after it.
fn read_path<'a>(mut rest: &'a [&'a str], mut written: Written, binds: bool, file: &mut File) -> &'a [&'a str] {
    while let [word, "::", after @ ..] = rest
        && is_word(word)
    {
        written.path.push((*word).into());
        rest = after;
    }
    match rest {
        ["{", ..] => {
            let (mut items, after) = split_group(rest);
            while !items.is_empty() {
                items = read_path(items, written.clone(), binds, file).get(1..).unwrap_or_default();
            }
            return after;
        }
        ["self" | "*", after @ ..] => rest = after,
        [word, after @ ..] if is_word(word) => {
            written.path.push((*word).into());
            rest = after;
        }
        _ => {}
    }
    let Some(mut name) = written.path.last().cloned() else {
        return rest;
    };
    if binds {
        if let ["as", alias, after @ ..] = rest {
            (name, rest) = ((*alias).into(), after);
        }
        file.bindings.insert(name, written.clone());
    }
    file.paths.push(written);
    rest
}

/// What is inside the brackets that `tokens` starts with, and what follows them.
fn split_group<'a>(tokens: &'a [&'a str]) -> (&'a [&'a str], &'a [&'a str]) {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += i32::from(matches!(*token, "(" | "[" | "{")) - i32::from(matches!(*token, ")" | "]" | "}"));
        depth == 0
    });
    let end = end.expect("brackets are balanced");
    (&tokens[1..end], &tokens[end + 1..])
}

fn is_word(token: &str) -> bool {
    token.chars().all(is_word_character)
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Words and punctuation, without comments, strings and characters.
fn tokens(mut source: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = source.chars().next() {
        if let Some(length) = ignored_length(source) {
            source = &source[length..];
            continue;
        }
        let length = match first {
            ':' if source.starts_with("::") => 2,
            _ if is_word_character(first) => source.find(|c| !is_word_character(c)).unwrap_or(source.len()),
            _ => first.len_utf8(),
        };
        if !first.is_whitespace() {
            tokens.push(&source[..length]);
        }
        source = &source[length..];
    }
    tokens
}

/// The length of the comment, string or character that `source` starts with.
fn ignored_length(source: &str) -> Option<usize> {
    let through = |from: usize, end: &str| source[from..].find(end).map_or(source.len(), |at| from + at + end.len());
    if let Some(raw) = source.strip_prefix("r").or(source.strip_prefix("br")) {
        let body = raw.trim_start_matches('#');
        let end = format!("\"{}", &raw[..raw.len() - body.len()]);
        return body.starts_with('"').then(|| through(source.len() - body.len() + 1, &end));
    }
    let mut characters = source.chars();
    match [characters.next(), characters.next(), characters.next()] {
        [Some('/'), Some('/'), _] => Some(through(2, "\n")),
        [Some('/'), Some('*'), _] => Some(through(2, "*/")),
        [Some('\''), Some('\\'), _] => Some(through(3, "'")),
        [Some('\''), Some(c), Some('\'')] => Some(c.len_utf8() + 2),
        [Some('"'), ..] => {
            let mut escaped = false;
            let end = source.bytes().skip(1).position(|byte| {
                let closes = byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
                closes
            });
            end.map(|end| end + 2)
        }
        _ => None,
    }
}
