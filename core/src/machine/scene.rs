//! All that a step may read: the request, what has been seen, and the time.

use super::request::{Action, Request};
use crate::approval::Approval;
use crate::arn::ServiceArn;
use crate::failure::{Code, Failure};
use crate::model::Tags;
use crate::observe::{self, Place};
use crate::plan::waits::Allowance;
use crate::records::{Flag, Journal, Receipt};
use crate::seen::{Halt, Seen, Sight, Step};
use crate::time::{MINUTE, Seconds, spoken};
use crate::view::Live;

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub request: &'a Request,
    pub seen: &'a Seen,
    pub now: Seconds,
    /// When the operation began.
    pub started: Seconds,
    /// When to stop waiting, leaving time to clean up.
    pub give_up_at: Seconds,
    pub answer_by: Seconds,
    /// What its fences say, once the request has been found to be a rollback.
    pub undoing: Option<Seconds>,
}

impl<'a> Scene<'a> {
    /// When the request was sent, as its records say.
    pub fn sent(&self) -> Seconds {
        self.request.issued.unwrap_or(self.started)
    }

    pub fn is_late(&self) -> bool {
        self.now >= self.give_up_at
    }

    /// Whether a last look that failed can be made again, with time still left to clean up.
    pub fn can_spare_a_look(&self) -> bool {
        self.now < self.give_up_at + ((self.answer_by - self.give_up_at) / 4.0).min(MINUTE)
    }

    pub fn timed_out(&self) -> String {
        format!("Timed out after {}", spoken(self.now - self.started))
    }

    /// Past its deadline or ours, whatever has been stopped or removed is most likely another delivery's doing.
    pub fn overrun(&self, live: &Live) -> Option<String> {
        let is_late = self.is_late() || self.own_receipt(&live.tags()).is_some_and(|receipt| receipt.late);
        is_late.then(|| self.timed_out() + ".")
    }

    pub fn allowance(&self) -> Allowance<'a> {
        let (desired, is_custom) = (&self.request.desired, self.request.is_custom());
        Allowance { left: self.give_up_at - self.now, desired, is_custom }
    }

    /// How to give an approval. Whoever reads the stack's events may have another default Region.
    pub fn advise(&self, approval: &Approval, place: &Place) -> String {
        let region = ServiceArn::parse(&self.request.physical_id).and_then(|arn| arn.region());
        let flags = region.map(|region| format!(" --region {region}")).unwrap_or_default();
        approval.advice(place, &flags, Some(self.give_up_at), self.now)
    }

    /// Whether a wait that began at `since` may go on. None takes more than half of the time that was left.
    pub fn is_patient(&self, since: Seconds, span: Seconds) -> bool {
        self.now < since + span && self.now < (since.max(self.started) + self.give_up_at) / 2.0
    }

    /// Where the physical id's service may be. A short ARN names no cluster, so the properties have to.
    pub fn places(&self) -> Vec<Place> {
        let Request { previous, desired, action, physical_id, .. } = self.request;
        let Some(arn) = ServiceArn::parse(physical_id) else { return Vec::new() };
        // When a failed move is rolled back, the service is still in the desired cluster.
        let before = (*action == Action::Update).then(|| previous.cluster());
        let clusters = arn.cluster.map_or([before, Some(desired.cluster())], |named| [Some(named), None]);
        clusters.into_iter().flatten().map(|cluster| Place::new(cluster, arn.name)).collect()
    }

    /// The physical id's service, if it is ACTIVE.
    pub fn service(&self) -> Step<Option<&'a Sight>> {
        for place in self.places() {
            if let Some(sight) = self.service_at(&place)?.filter(|sight| sight.live.is_active()) {
                return Ok(Some(sight));
            }
        }
        Ok(None)
    }

    /// A service of any status. An update ends here if the service shows a later operation.
    pub fn service_at(&self, place: &Place) -> Step<Option<&'a Sight>> {
        let sight = observe::any_service(self.seen, place)?;
        sight.map_or(Ok(()), |it| self.check_not_overtaken(&it.tags_as_read)).map(|()| sight)
    }

    pub fn check_not_overtaken(&self, tags: &Tags) -> Step {
        match (self.request.action == Action::Update).then(|| self.overtaken_at(tags)).flatten() {
            None => Ok(()),
            // Of two requests that were sent in one second, CloudFormation may be waiting for either.
            Some(sent) if self.request.issued.is_some_and(|issued| sent <= issued) => Err(overtaken().into()),
            Some(_) => Err(Halt::Overtaken),
        }
    }

    /// When the latest request that has overtaken this one was sent.
    fn overtaken_at(&self, tags: &Tags) -> Option<Seconds> {
        let journals = [Journal::UPDATE, Journal::ROLLBACK].into_iter().filter_map(|key| Journal::from_tags(tags, key));
        let receipt =
            Receipt::from_tags(tags).map(|it| (it.operation, it.edit, it.started, it.undoes.into_iter().collect()));
        let flag = Flag::from_tags(tags).map(|it| (it.operation, it.edit, it.sent, Vec::new()));
        let records = journals.map(|it| (it.operation, it.edit, it.started, it.past)).chain(receipt).chain(flag);
        let later = records.filter(|(operation, edit, sent, past)| {
            // Without CloudFormation's own time, the order is trusted only for this update's rollback.
            let is_ordered =
                || self.request.issued.is_some() || (!self.request.is_custom() && *edit == self.request.reverse_edit());
            past.iter().any(|past| past == self.request.id())
                || (operation != self.request.id() && *sent > self.sent() && is_ordered())
        });
        later.map(|(_, _, sent, _)| sent).reduce(Seconds::max)
    }

    /// The journal of the update that this request reverses, unless another rollback has seen to it.
    pub fn reversed_journal(&self, tags: &Tags) -> Option<Journal> {
        let journal = Journal::from_tags(tags, Journal::UPDATE)?;
        // An earlier update's journal that lands late takes this one's place, and leaves its receipt.
        let journal = match Receipt::from_tags(tags).filter(|it| it.undoes.is_none() && it.started > journal.started) {
            Some(Receipt { operation, edit, started, stack, .. }) if operation != journal.operation => {
                Journal { operation, edit, started, stack, ..Journal::default() }
            }
            _ => journal,
        };
        let journal = Some(journal).filter(|it| it.edit == self.request.reverse_edit())?;
        let is_undone = |receipt: Receipt| receipt.settled && receipt.undoes.as_ref() == Some(&journal.operation);
        (!Receipt::from_tags(tags).is_some_and(is_undone)).then_some(journal)
    }

    pub fn own_journal(&self, tags: &Tags) -> Option<Journal> {
        Journal::from_tags(tags, Journal::UPDATE).filter(|journal| journal.operation == self.request.id())
    }

    pub fn own_receipt(&self, tags: &Tags) -> Option<Receipt> {
        Receipt::from_tags(tags).filter(|receipt| receipt.operation == self.request.id())
    }
}

pub fn overtaken() -> Failure {
    Failure::unstable("A later operation has taken over this service.")
}

pub fn not_found(service: &str) -> Failure {
    Failure::new(Code::NotFound, format!("The ECS service {service:?} does not exist, or has been deleted."))
}
