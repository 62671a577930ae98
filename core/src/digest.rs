//! Short, stable fingerprints. They are stored in tags, so the method must never change.

use sha2::{Digest, Sha256};

/// The first `length` hex digits of the SHA-256 of the parts.
pub fn digest(parts: &[&str], length: usize) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
        hasher.update([0]);
    }
    let digits = hasher.finalize().into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.take(length).filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}
