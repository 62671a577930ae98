//! What AWS has said since the last pause, and how a step asks for more.
//!
//! A step is an ordinary function of what has been seen. When it needs a reply that is not there, it
//! halts with the call. The runner makes it and takes the step again from the same state, so the
//! step reads like sequential code and does no I/O.

use crate::aws::{Api, AwsError, Call, ErrorKind};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::Tags;
use crate::plan::apply_tags;
use crate::time::Seconds;
use crate::view::Live;
use serde_json::Value;

/// How much a call matters, which is how hard the runner tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// One attempt. The step deals with an error.
    Once,
    /// Brief trouble is sat out.
    Patient,
    /// The same, and the operation goes on without it.
    Optional,
    /// One short attempt, and the operation goes on without it.
    Brief,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Look {
    pub call: Call,
    pub need: Need,
}

/// Why a step stops short of its end.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// These reads, side by side. What the step has changed is dropped.
    Look(Vec<Look>),
    /// This write, once. What the step has changed is dropped.
    Send(Call),
    /// Take the next step at once, with what has been seen.
    Again,
    /// The same, but look at the service and the stack afresh.
    Reread,
    /// Pause, saying what for, and forget all that has been seen.
    Wait(Seconds, String),
    /// Throttling or a fault: back off and try again.
    Trouble(AwsError),
    Fail(Failure),
    /// A later operation has begun, so CloudFormation no longer waits for this one.
    Overtaken,
}

pub type Step<T = ()> = Result<T, Halt>;

pub fn wait<T>(pause: Seconds, note: impl Into<String>) -> Step<T> {
    Err(Halt::Wait(pause, note.into()))
}

/// The ends of several steps, whose reads are made at the same time.
pub fn side_by_side<T>(steps: impl IntoIterator<Item = Step<T>>) -> Step<Vec<T>> {
    let (mut ends, mut looks) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            Err(Halt::Look(more)) => {
                more.into_iter().for_each(|look| looks.extend((!looks.contains(&look)).then_some(look)));
            }
            end => ends.push(end?),
        }
    }
    if looks.is_empty() { Ok(ends) } else { Err(Halt::Look(looks)) }
}

impl From<&AwsError> for Halt {
    fn from(error: &AwsError) -> Self {
        if error.is_transient() { Self::Trouble(error.clone()) } else { Self::Fail(error.clone().into()) }
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Fail(failure)
    }
}

/// One look at a service, a listener or a rule, brought up to date with the writes made since.
#[derive(Clone, Debug)]
pub struct Sight<T = Live> {
    pub live: T,
    /// The tags as they were read, without our writes since. Only these can show that a read is fresh.
    pub tags_as_read: Tags,
    pub read_at: Seconds,
    /// All but the tags come from a write's reply, which is never stale.
    pub is_current: bool,
}

pub type Reply<'a> = Result<&'a Value, &'a AwsError>;

#[derive(Debug, Default)]
pub struct Seen {
    looks: Vec<(Call, Result<Value, AwsError>)>,
    /// DescribeServices' calls that found a service, with what they found.
    sights: Vec<(Call, Sight)>,
    /// The writes of the step under way.
    sent: Vec<(Call, Result<Value, AwsError>)>,
    replied_at: Option<Seconds>,
}

impl Seen {
    pub fn add_look(&mut self, call: Call, mut reply: Result<Value, AwsError>, at: Seconds) {
        if let (Api::DescribeServices, Ok(reply)) = (call.api, &mut reply) {
            let services = reply.get_mut("services").and_then(Value::as_array_mut).into_iter().flatten();
            if let Some(service) = services.min_by_key(|service| service["status"] == "INACTIVE") {
                let live = Live::new(service.take());
                self.sights
                    .push((call.clone(), Sight { tags_as_read: live.tags(), live, read_at: at, is_current: false }));
            }
        }
        self.looks.push((call, reply));
    }

    pub fn add_sent(&mut self, call: Call, reply: Result<Value, AwsError>, at: Seconds) {
        self.sent.push((call, reply));
        self.replied_at = Some(at);
    }

    /// When the latest write was answered, or given up on. A step's own time stands still while it writes.
    pub fn replied_at(&self) -> Option<Seconds> {
        self.replied_at
    }

    /// Whether the step under way has written anything. It is for the runner: a step that asked would take
    /// another course when it is repeated.
    pub fn has_sent(&self) -> bool {
        !self.sent.is_empty()
    }

    /// Ends a step: its writes become part of what is seen of the service.
    pub fn absorb_writes(&mut self) {
        for (call, reply) in std::mem::take(&mut self.sent) {
            let Ok(mut reply) = reply else { continue };
            let updated = reply.remove_key("service").filter(|_| call.api == Api::UpdateService).map(Live::new);
            for (_, sight) in &mut self.sights {
                let mut tags = sight.live.tags();
                if let Some(updated) = updated.as_ref().filter(|updated| updated.arn() == sight.live.arn()) {
                    (sight.live, sight.is_current) = (updated.clone().with_tags(&tags), true);
                } else if call.input["resourceArn"] == sight.live.arn() {
                    apply_tags(&mut tags, &call);
                    sight.live = sight.live.clone().with_tags(&tags);
                }
            }
        }
    }

    pub fn forget_service_and_stack(&mut self) {
        self.looks.retain(|(call, _)| !matches!(call.api, Api::DescribeServices | Api::DescribeStacks));
        self.sights.clear();
        self.sent.clear();
    }

    /// The reply, if the call has been made.
    pub fn peek(&self, call: &Call) -> Option<Reply<'_>> {
        self.looks.iter().rfind(|(made, _)| made == call).map(|(_, reply)| reply.as_ref())
    }

    /// Whether a read of this API has met throttling or a fault.
    pub fn has_trouble_with(&self, api: Api) -> bool {
        self.looks.iter().any(|(call, reply)| call.api == api && reply.as_ref().is_err_and(AwsError::is_transient))
    }

    /// Whether a read of this API has failed for any reason but a lack of permission.
    pub fn has_missed(&self, api: Api) -> bool {
        let is_miss = |error: &AwsError| error.kind != ErrorKind::Denied;
        self.looks.iter().any(|(call, reply)| call.api == api && reply.as_ref().is_err_and(is_miss))
    }

    /// The failed read that a failure reports, if that is what it does.
    pub fn error_behind(&self, failure: &Failure) -> Option<&AwsError> {
        self.looks
            .iter()
            .filter_map(|(_, reply)| reply.as_ref().err())
            .find(|error| error.to_string() == failure.message)
    }

    /// Asks for all of these that have not been made, at once.
    pub fn gather(&self, looks: impl IntoIterator<Item = Look>) -> Step {
        let missing: Vec<_> = looks.into_iter().filter(|look| self.peek(&look.call).is_none()).collect();
        if missing.is_empty() { Ok(()) } else { Err(Halt::Look(missing)) }
    }

    pub fn look(&self, need: Need, api: Api, input: Value) -> Step<Reply<'_>> {
        let call = Call::new(api, input);
        self.peek(&call).ok_or_else(|| Halt::Look(vec![Look { call, need }]))
    }

    /// A read that the step cannot do without.
    pub fn read(&self, api: Api, input: Value) -> Step<&Value> {
        Ok(self.look(Need::Once, api, input)??)
    }

    /// A read that only adds detail or a safety check.
    pub fn look_up(&self, api: Api, input: Value) -> Step<Option<&Value>> {
        Ok(self.look(Need::Optional, api, input)?.ok())
    }

    /// What a DescribeServices that has been made found, whatever its status.
    pub fn sight(&self, call: &Call) -> Option<&Sight> {
        self.sights.iter().find(|(made, _)| made == call).map(|(_, sight)| sight)
    }

    pub fn send(&self, call: Call) -> Step<Reply<'_>> {
        match self.sent.iter().find(|(made, _)| *made == call) {
            Some((_, reply)) => Ok(reply.as_ref()),
            None => Err(Halt::Send(call)),
        }
    }

    /// A write that the operation can go on without. False if AWS refuses it.
    pub fn try_send(&self, call: Call) -> Step<bool> {
        match self.send(call)? {
            Err(error) if error.is_transient() => Err(error.into()),
            reply => Ok(reply.is_ok()),
        }
    }
}
