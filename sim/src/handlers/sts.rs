//! STS: fixed answers, for clients that ask who they are.

use serde_json::{Value, json};

use crate::account::ACCOUNT;
use crate::error::Result;
use crate::world::World;

pub fn caller_identity(_: &World, _: &Value) -> Result<Value> {
    Ok(json!({"Account": ACCOUNT, "UserId": "SIMULATED", "Arn": format!("arn:aws:iam::{ACCOUNT}:user/simulated")}))
}

pub fn session_token(_: &World, _: &Value) -> Result<Value> {
    Ok(json!({"Credentials": {
        "AccessKeyId": "SIMULATEDSESSIONKEY", "SecretAccessKey": "simulated-secret",
        "SessionToken": "simulated-token", "Expiration": "2099-01-01T00:00:00Z",
    }}))
}
