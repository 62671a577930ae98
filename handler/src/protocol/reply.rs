//! The custom form's answer: a PUT to a presigned URL, which is a secret.

use crate::aws::http::exchange;
use crate::clock::{Clock, Seconds, sleep};
use crate::json::{JsonExt, shorten};
use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use aws_smithy_types::date_time::{DateTime, Format};
use ecs_delta_core::aws::root_cause;
use http::Uri;
use serde_json::Value;
use std::net::IpAddr;

/// CloudFormation drops a larger answer.
const MAX_BYTES: usize = 4096;
/// A URL that S3 forbids or cannot find this often has expired or is wrong. Anything else may pass, even a 400, which
/// is also how S3 reports a request that has timed out.
const MOST_REFUSALS: u32 = 7;
const LONGEST_PAUSE: Seconds = 15.0;

pub struct ResponseUrl(Uri);

impl ResponseUrl {
    /// HTTPS, or HTTP on loopback for emulators.
    pub fn parse(url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let host = uri.host()?;
        let loopback = host == "localhost"
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        (uri.scheme_str()? == "https" || (uri.scheme_str()? == "http" && loopback)).then_some(Self(uri))
    }

    /// When the URL was signed, which is when CloudFormation sent the request. A date outside the
    /// two hours that such a URL lasts, give or take what clocks may differ by, tells nothing.
    pub fn signed_at(&self, now: Seconds) -> Option<Seconds> {
        let (_, date) = form_urlencoded::parse(self.0.query()?.as_bytes()).find(|(name, _)| name == "X-Amz-Date")?;
        let part = |range| date.get(range);
        let date = format!("{}-{}-{}:{}:{}", part(0..4)?, part(4..6)?, part(6..11)?, part(11..13)?, part(13..16)?);
        let signed = DateTime::from_str(&date, Format::DateTime).ok()?.as_secs_f64();
        (-300.0..7200.0).contains(&(now - signed)).then_some(signed)
    }

    /// Tries until `deadline`. The error never holds the URL.
    pub async fn put(
        &self,
        http: &SharedHttpConnector,
        answer: Value,
        clock: Clock,
        deadline: Seconds,
    ) -> Result<(), String> {
        let body = within_limit(answer);
        let (mut pause, mut refusals): (Seconds, u32) = (0.25, 0);
        loop {
            // The URL is signed for an empty content type.
            let request = http::Request::put(&self.0)
                .header("content-type", "")
                .body(body.clone())
                .map_err(|error| error.to_string())?;
            let problem = match exchange(http, request).await {
                Ok(reply) if reply.status().is_success() => return Ok(()),
                Ok(reply) => {
                    refusals += u32::from(matches!(reply.status().as_u16(), 403 | 404));
                    format!("HTTP {}", reply.status().as_u16())
                }
                Err(error) => root_cause(&*error),
            };
            if refusals == MOST_REFUSALS || clock.now() + pause >= deadline {
                return Err(problem);
            }
            sleep(pause).await;
            pause = (2.0 * pause).min(LONGEST_PAUSE);
        }
    }
}

/// The cause leads the reason, so its end is what gives way.
fn within_limit(mut answer: Value) -> String {
    loop {
        let body = answer.to_string();
        let reason = answer["Reason"].text();
        if body.len() <= MAX_BYTES || reason.len() < 40 {
            return body;
        }
        let keep = reason.len().saturating_sub(body.len() - MAX_BYTES).max(reason.len() / 2);
        answer["Reason"] = shorten(reason, keep).into();
    }
}
