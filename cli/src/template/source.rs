//! A user's file as text, and the way back to its bytes.

use anyhow::{Context, Error, Result, anyhow, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// CloudFormation itself takes 1 MB.
pub const MAX_FILE_MIB: u64 = 16;

pub const BODY_SUFFIX: &str = ": TemplateBody";

#[derive(Clone, Debug)]
pub struct Source {
    /// What errors call it.
    pub name: String,
    pub text: String,
    /// The encoding that a byte order mark announced.
    pub marked_as: Option<&'static Encoding>,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.into(), marked_as: None }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let (name, limit) = (path.display().to_string(), MAX_FILE_MIB << 20);
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(bytes.len() as u64 <= limit, "{name}: the file is larger than the limit of {MAX_FILE_MIB} MiB");

        let (text, _, malformed) = UTF_8.decode(&bytes);
        let source = Self { name, text: text.into(), marked_as: Encoding::for_bom(&bytes).map(|(found, _)| found) };
        match source.text.find(if malformed { char::REPLACEMENT_CHARACTER } else { '\0' }) {
            Some(offset) => Err(source.error_at(offset, "this is not UTF-8 text; save the file as UTF-8")),
            None => Ok(source),
        }
    }

    /// The file that it is, or is the TemplateBody of.
    pub fn path(&self) -> &Path {
        Path::new(self.name.trim_end_matches(BODY_SUFFIX))
    }

    /// `text` in this file's encoding.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let marked = format!("\u{feff}{text}");
        match self.marked_as {
            Some(encoding) if encoding == UTF_16LE => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Some(_) => marked.into(),
            None => text.into(),
        }
    }

    pub fn error_at(&self, offset: usize, cause: impl Display) -> Error {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let breaks = before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
        self.error_on_line(breaks + 1, cause)
    }

    pub fn error_on_line(&self, line: usize, cause: impl Display) -> Error {
        anyhow!("{}, line {line}: {cause}", self.name)
    }
}
