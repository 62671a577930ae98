//! The binary outside Lambda. Cargo builds a package's binaries only for its integration tests, so
//! this is also what gives the workspace's other tests a fresh `bootstrap`.

use std::process::Command;

#[test]
fn outside_lambda_it_fails_with_one_line_of_json() {
    let output = Command::new(env!("CARGO_BIN_EXE_bootstrap")).env_clear().output().unwrap();
    assert!(!output.status.success());
    let line: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(line["event"], "panic");
    assert!(output.stderr.is_empty());
}
