//! Parameter values in one line of text: the AWS CLI's shorthand, and SAM's overrides.
//!
//! No error quotes a value, since it may be a secret.

use super::Declared;
use anyhow::{Context, Result, anyhow, bail, ensure};

type Pair = (String, String);

const KEY: &str = "ParameterKey";
const VALUE: &str = "ParameterValue";
const PREVIOUS: &str = "UsePreviousValue";
const MEMBERS: [&str; 4] = [KEY, VALUE, PREVIOUS, "ResolvedValue"];
const QUOTES: [char; 2] = ['"', '\''];

/// `Key=Value`, to the letter as `aws cloudformation deploy` takes it, or one `ParameterKey=Key,ParameterValue=Value`.
pub fn assignment(text: &str) -> Result<Pair> {
    if is_shorthand(text) {
        return <[Pair; 1]>::try_from(shorthand(text)?).map(|[pair]| pair).map_err(|_| anyhow!("expected one value"));
    }
    let (name, value) = text.split_once('=').context("expected KEY=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

/// An argument of `--parameter`, which may hold several.
pub fn in_argument(text: &str, declared: Declared) -> Result<Vec<Pair>> {
    one_or_several(text, false, declared)
}

/// A line of a file, which may be a shell's.
pub fn in_line(line: &str, declared: Declared) -> Result<Vec<Pair>> {
    let exported = without_export(line);
    let ends: &[char] = if exported == line { &['\\'] } else { &['\\', ';'] };
    let pairs = one_or_several(exported.strip_suffix(ends).unwrap_or(exported).trim_end(), true, declared)?;
    let is_computed = |(name, value): &&Pair| value.contains(['$', '`']) && !line.contains(&format!("{name}='"));
    match pairs.iter().find(is_computed).filter(|_| exported != line) {
        Some((name, _)) => bail!("only a shell knows the value of {name}; write it out, or put it in single quotes"),
        None => Ok(pairs),
    }
}

/// In SAM's own files, a space always ends a value.
pub fn in_overrides(text: &str) -> Result<Vec<Pair>> {
    if is_shorthand(text) {
        return shorthand(text);
    }
    let words = words(text, false).context("expected KEY=VALUE words; put a value with spaces in quotes")?;
    Ok(words.into_iter().map(|word| word.pair).collect())
}

pub fn without_export(line: &str) -> &str {
    line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).map_or(line, str::trim_start)
}

pub fn is_name(text: &str) -> bool {
    let plain = text.replace("::", "");
    !plain.is_empty() && plain.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The AWS CLI reads `A=1 B=2` as one value, and SAM as two. The names that are declared tell which is meant.
fn one_or_several(text: &str, has_comments: bool, declared: Declared) -> Result<Vec<Pair>> {
    let ambiguous = |next: &str, first: &str| {
        anyhow!("{next}= may start another parameter, or be part of the value of {first}; put that value in quotes")
    };
    let whole = |(name, value): &Pair| {
        let is_quoted = QUOTES.iter().any(|quote| text.contains(&format!("={quote}{value}{quote}")));
        let parts = value.split(|c: char| c.is_whitespace() || ",;".contains(c)).skip(1);
        let next = parts.filter_map(|part| Some(part.split_once('=')?.0)).find(|next| (declared.has)(next));
        next.filter(|_| !is_quoted).map_or(Ok(()), |next| Err(ambiguous(next, name)))
    };
    if is_shorthand(text) {
        let comment = text.rfind(" #").filter(|at| has_comments && !text[*at..].contains(QUOTES));
        let pairs = shorthand(&text[..comment.unwrap_or(text.len())])?;
        return pairs.iter().try_for_each(whole).map(|()| pairs);
    }
    if let Some(words) = words(text, has_comments).filter(|words| !words.is_empty()) {
        words.iter().filter(|word| !word.is_quoted).try_for_each(|word| whole(&word.pair))?;
        let doubtful = words.windows(2).find(|it| !it[0].is_quoted && !(declared.has)(&it[1].pair.0));
        return match doubtful.map(|it| (&it[0].pair.0, &it[1].pair.0)) {
            Some((first, _)) if (declared.hides)(first) => bail!("the value of {first} has a space; put it in quotes"),
            Some((first, next)) => {
                Err(ambiguous(next, first).context(format!("the template declares no parameter {next}")))
            }
            None => Ok(words.into_iter().map(|word| word.pair).collect()),
        };
    }
    let (name, value) = assignment(text)?;
    let is_open = |quote: &char| value.trim_start().starts_with(*quote) && value.matches(*quote).count() == 1;
    ensure!(!has_comments || !QUOTES.iter().any(is_open), "the quote in the value of {name} is not closed on its line");
    let pair = (name, if has_comments { line_value(&value) } else { &value }.into());
    whole(&pair).map(|()| vec![pair])
}

/// What follows `KEY=`, without its quotes and a comment after it.
fn line_value(text: &str) -> &str {
    let is_end = |rest: &str| rest.is_empty() || rest.trim_start().starts_with('#');
    let quoted = QUOTES.into_iter().find_map(|quote| {
        let inside = text.trim_start().strip_prefix(quote)?;
        inside.match_indices(quote).find(|(at, _)| is_end(&inside[at + 1..])).map(|(at, _)| &inside[..at])
    });
    quoted.unwrap_or_else(|| text.split(" #").next().unwrap_or(text).trim())
}

struct Word {
    pair: Pair,
    is_quoted: bool,
}

/// None unless the whole text is `KEY=VALUE` words.
fn words(text: &str, has_comments: bool) -> Option<Vec<Word>> {
    let (mut words, mut rest) = (Vec::new(), text.trim_start());
    while !(rest.is_empty() || has_comments && rest.starts_with('#')) {
        let (name, written) = rest.split_once('=')?;
        let name =
            Some(QUOTES.iter().find_map(|quote| name.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(name))
                .filter(|name| is_name(name))?;
        let is_quoted = written.starts_with(QUOTES);
        let (value, after) = if is_quoted { quoted(written, "\"'")? } else { scan(written, " ", starts_with_space) };
        (after.is_empty() || starts_with_space(after)).then_some(())?;
        words.push(Word { pair: (name.into(), value), is_quoted });
        rest = after.trim_start();
    }
    Some(words)
}

fn starts_with_space(text: &str) -> bool {
    text.starts_with(char::is_whitespace)
}

/// The text up to its end, less the backslash before any of `escapable`, and what follows it.
fn scan<'a>(text: &'a str, escapable: &str, is_end: impl Fn(&str) -> bool) -> (String, &'a str) {
    let (mut value, mut characters) = (String::new(), text.char_indices().peekable());
    while let Some((at, character)) = characters.next() {
        if is_end(&text[at..]) {
            return (value, &text[at..]);
        }
        let escaped = characters.next_if(|(_, next)| character == '\\' && escapable.contains(*next));
        value.push(escaped.map_or(character, |(_, next)| next));
    }
    (value, "")
}

/// None if the quote is never closed.
fn quoted<'a>(text: &'a str, escapable: &str) -> Option<(String, &'a str)> {
    let quote = text.get(..1)?;
    let (value, rest) = scan(&text[1..], escapable, |rest| rest.starts_with(quote));
    Some((value, rest.strip_prefix(quote)?))
}

/// The member of the shorthand that a text starts with, and what follows its `=`.
fn member(text: &str) -> Option<(&'static str, &str)> {
    let text = text.trim_start();
    MEMBERS.into_iter().find_map(|name| {
        let (_, rest) = text.split_at_checked(name.len()).filter(|(start, _)| start.eq_ignore_ascii_case(name))?;
        Some((name, rest.trim_start().strip_prefix('=')?))
    })
}

fn is_shorthand(text: &str) -> bool {
    member(text).is_some() && text.contains(',')
}

/// A comma that is not escaped stays in the value, as SAM has it. The AWS CLI would refuse it.
fn shorthand(text: &str) -> Result<Vec<Pair>> {
    let is_end = |rest: &str| rest.starts_with([',', ' ', '\t', '\n']) && member(&rest[1..]).is_some();
    let (mut pairs, mut members, mut rest) = (Vec::new(), Vec::new(), text.trim());
    while !rest.is_empty() {
        let (name, written) = member(rest).with_context(|| format!("expected {KEY}=KEY,{VALUE}=VALUE"))?;
        let (value, after) = match written.starts_with(QUOTES) {
            true => quoted(written, "\"'\\").with_context(|| format!("a quote in {name} is not closed"))?,
            false => scan(written, ", ", is_end),
        };
        ensure!(members.iter().all(|(given, _)| *given != name), "{name} comes twice; part parameters with a space");
        members.push((name, value));
        rest = after.strip_prefix(',').unwrap_or(after).trim_start();
        if rest.is_empty() || !after.starts_with(',') {
            pairs.extend(pair_of(&std::mem::take(&mut members))?);
        }
    }
    Ok(pairs)
}

/// None for a parameter that keeps its value.
fn pair_of(members: &[(&str, String)]) -> Result<Option<Pair>> {
    let [key, value, previous] =
        [KEY, VALUE, PREVIOUS].map(|name| members.iter().find(|(given, _)| *given == name).map(|(_, value)| value));
    let key = key.with_context(|| format!("expected {KEY}=KEY,{VALUE}=VALUE, with no space before the comma"))?.trim();
    match (value, previous.is_some_and(|previous| previous.eq_ignore_ascii_case("true"))) {
        (Some(value), false) => Ok(Some((key.into(), value.clone()))),
        (None, true) => Ok(None),
        _ => bail!("{key} needs either {VALUE} or {PREVIOUS}=true"),
    }
}
