//! Keeps secrets out of text that AWS wrote, which may quote our request.

const MASK: &str = "****";

/// Longest first, so that no secret is left half masked by a part of it.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add<'a>(&mut self, secrets: impl IntoIterator<Item = &'a str>) {
        self.0.extend(secrets.into_iter().filter(|secret| !secret.is_empty()).map(String::from));
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub fn scrub(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| mask(&text, secret))
    }
}

/// A short secret such as `1` is masked only as a whole word, or it would shred the message.
fn mask(text: &str, secret: &str) -> String {
    const UNMISTAKABLE: usize = 12;
    let in_word = |next: Option<char>| next.is_some_and(char::is_alphanumeric);
    let mut masked = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let inside_word = in_word(text[..start].chars().next_back()) || in_word(text[end..].chars().next());
        if secret.len() >= UNMISTAKABLE || !inside_word {
            masked += &text[copied..start];
            masked += MASK;
            copied = end;
        }
    }
    masked + &text[copied..]
}
