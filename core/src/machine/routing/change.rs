//! An Update of a listener or a rule, or its rollback. Behind a fence, each first settles on a journal: an update
//! writes its own, and a rollback takes the update's. The writer then carries it out.

use super::look;
use super::writer::{Writer, overcome};
use crate::arn::load_balancing_resource;
use crate::failure::{Code, Failure};
use crate::machine::bearing::{Bearing, Way, cancelled};
use crate::machine::books::owner_update;
use crate::machine::fence::Fence;
use crate::machine::scene::Scene;
use crate::model::tags::fits;
use crate::plan::routing::{ATTRIBUTES, Edit, PRIORITY, TagEdit, is_in_replies, modify_call, weight_remark};
use crate::plan::{check_not_anothers, tag_arn_call};
use crate::policy::{Row, rows_of};
use crate::records::{Journal, Owner, Receipt};
use crate::seen::{Halt, Sight, Step};
use crate::view::{Router, Tagged};
use serde::{Deserialize, Serialize};

pub enum End {
    /// With what the user should know.
    Finished(String),
    Replace,
    /// The rollback of a replacement, with the one that was replaced.
    Reinstated(String),
    /// A rollback with nothing left to restore.
    Gone,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    fence: Fence,
    is_rollback: bool,
    journal: Option<Journal>,
    /// The journal is settled on, and with it the way.
    is_committed: bool,
    /// The settings that a rollback leaves, because somebody has changed them since the update.
    left: Vec<String>,
    writer: Writer,
}

impl Change {
    pub fn step(&mut self, scene: &Scene, bearing: &mut Bearing) -> Step<End> {
        let request = scene.request;
        bearing.refresh(scene, None)?;
        let sight = look::existing(scene, &request.physical_id)?;
        let tags = sight.as_ref().map(|sight| sight.tags_as_read.clone()).unwrap_or_default();
        scene.check_not_overtaken(&tags)?;
        // A late delivery must not so much as raise a fence, which would date it from the stack's next operation.
        if scene.own_receipt(&tags).is_some_and(|receipt| receipt.settled) {
            return Ok(End::Finished(String::new()));
        }
        if scene.own_journal(&tags).is_some_and(|journal| journal.settled) {
            return Ok(End::Finished(weight_remark(&request.previous, &request.desired).unwrap_or_default()));
        }
        if !self.is_committed && (bearing.way_by(scene, tags, None)? == Way::Back) != self.is_rollback {
            *self = Self { is_rollback: !self.is_rollback, ..Self::default() };
        }
        let edit = Edit { previous: &request.previous, desired: &request.desired, is_rollback: self.is_rollback };
        let parent = request.desired.kind().parent();
        let is_elsewhere = |live: &Router| edit.touches(parent) && !live.belongs_to(request.desired.get(parent));
        if self.is_rollback {
            let Some(sight) = sight else { return Ok(End::Gone) };
            let began = bearing.operation().and_then(|operation| operation.began);
            let scene = &Scene { undoing: began.or(Some(0.0)), ..*scene };
            self.fence.pass(scene, &sight)?;
            return match is_elsewhere(&sight.live) {
                true => reinstate(&sight.live),
                false => self.roll_back(scene, bearing, edit, &sight.live).map(End::Finished),
            };
        }
        request.desired.check()?;
        bearing.check_awaited(scene)?;
        match sight {
            Some(sight) if !is_elsewhere(&sight.live) => self.update(scene, bearing, edit, &sight).map(End::Finished),
            _ if edit.touches(parent) => Ok(End::Replace),
            _ => Err(deleted_by_hand(scene).into()),
        }
    }

    fn update(&mut self, scene: &Scene, bearing: &Bearing, edit: Edit, sight: &Sight<Router>) -> Step<String> {
        let (tags, remark) = (&sight.tags_as_read, weight_remark(edit.previous, edit.desired).unwrap_or_default());
        let (stack_tags, stored) = (bearing.stack_tags_by(scene, tags.clone()), scene.own_journal(tags));
        let live = &detailed(scene, edit, &sight.live)?;
        if !self.is_committed {
            let tag_edit = TagEdit::new(edit, &stack_tags);
            let is_idle = edit.rows().is_empty() && tag_edit.is_empty() && !edit.touches("AdoptExisting");
            // Only fresh tags say which of the stack's it has.
            if is_idle && stack_tags.desired.is_empty() && owner_update(scene, tags, &stack_tags).is_empty() {
                return Ok(remark);
            }
            check_not_anothers(live, &scene.request.resource)?;
            // Whatever this view refuses, or has to wait for, comes before the first write.
            let presumed = edit.presumed_journal();
            overcome(scene, modify_call(edit, &edit.moves(&presumed), live))?;
            tag_edit.calls(&presumed, live, &Default::default())?;
            self.fence.pass(scene, sight)?;
            if self.fence == Fence::Refused {
                return Err(Failure::new(Code::AccessDenied, format!("{} cannot be tagged.", live.name())).into());
            }
            self.journal = stored.clone().or(self.journal.take());
            let journal = match &self.journal {
                Some(journal) => journal,
                None => return self.draft(scene, bearing, edit, live, &tag_edit),
            };
            if let Some(parts) = journal.shrunk_to_fit(tags).filter(|_| stored.is_none()) {
                scene.seen.send(tag_arn_call(live.arn(), &parts))??;
            }
            self.is_committed = true;
            return Err(Halt::Again);
        }
        self.fence.pass(scene, sight)?;
        let journal = self.journal.clone().unwrap_or_default();
        self.writer.step(scene, edit, &journal, live, &stack_tags)?;
        if let Some(parts) = (Journal { settled: true, ..journal }).shrunk_to_fit(tags) {
            scene.seen.try_send(tag_arn_call(live.arn(), &parts))?;
        }
        Ok(remark)
    }

    fn draft(&mut self, scene: &Scene, bearing: &Bearing, edit: Edit, live: &Router, tags: &TagEdit) -> Step<String> {
        let surprises = edit.surprises(live);
        // The groups that a release has listed are saved too, and only a reply shows them for sure.
        let has_actions = edit.touches(live.kind().actions());
        let current = self.vouch(scene, edit, live, &surprises, has_actions)?;
        let mut journal = Journal {
            operation: scene.request.id().into(),
            edit: scene.request.edit(),
            started: scene.sent(),
            past: Vec::from_iter(Journal::from_tags(&live.tags(), Journal::UPDATE).map(|last| last.operation)),
            stack: bearing.operation(),
            ..Journal::default()
        };
        let view = current.as_ref().unwrap_or(live);
        edit.note(&mut journal, view, current.is_some());
        tags.note(&mut journal, live);
        let is_surprised = !edit.surprises(view).is_empty() || !journal.was.is_empty();
        self.journal = Some(journal);
        // The surprise may be another delivery's write. Tags that are newer than this view show its journal.
        if is_surprised {
            self.fence = Fence::Down;
        }
        Err(Halt::Again)
    }

    /// A current view, where one is wanted and a write can give it. Other doubts are waited out.
    fn vouch(
        &mut self,
        scene: &Scene,
        edit: Edit,
        live: &Router,
        doubts: &[&Row],
        wanted: bool,
    ) -> Step<Option<Router>> {
        let (since, can_probe) = (&mut self.writer.doubting_since, !edit.touches(PRIORITY));
        if let Some(row) = doubts.iter().find(|row| !can_probe || !is_in_replies(row)) {
            look::be_patient(scene, since, row.path)?;
        }
        if !can_probe || !(wanted || doubts.iter().any(|row| is_in_replies(row))) {
            return Ok(None);
        }
        look::current(scene, live, &look::standing_priority(scene, live, edit.desired.get(PRIORITY), since)?)
    }

    fn roll_back(&mut self, scene: &Scene, bearing: &Bearing, edit: Edit, live: &Router) -> Step<String> {
        let (tags, live) = (live.tags(), &detailed(scene, edit, live)?);
        if !self.is_committed {
            let has_room = fits(&tags, &[(Journal::UPDATE.into(), String::new())].into());
            let is_ours = check_not_anothers(live, &scene.request.resource).is_ok();
            let journal = match scene.reversed_journal(&tags).filter(|_| is_ours) {
                Some(journal) => journal,
                None if has_room || !is_ours || self.fence == Fence::Refused => return Ok(String::new()),
                // With no journal, a cancelled update would take the templates for one that it has to undo.
                None if bearing.has_seen_forward() => return Err(cancelled().into()),
                None => edit.presumed_journal(),
            };
            let may_not_have_landed = edit.surprises(live).into_iter().any(is_in_replies);
            let current = self.vouch(scene, edit, live, &edit.changed_since(&journal, live), may_not_have_landed)?;
            let view = current.as_ref().unwrap_or(live);
            self.left = edit.changed_since(&journal, view).iter().map(|row| row.path.into()).collect();
            self.journal = Some(edit.narrowed(&journal, view, current.is_some()));
            self.is_committed = true;
            return Err(Halt::Again);
        }
        let journal = self.journal.clone().unwrap_or_default();
        self.writer.step(scene, edit, &journal, live, &bearing.stack_tags_by(scene, tags))?;
        let receipt = Receipt {
            operation: scene.request.id().into(),
            edit: scene.request.edit(),
            started: scene.sent(),
            undoes: Some(journal.operation.clone()),
            stack: bearing.operation(),
            settled: true,
            filed: scene.now,
            ..Receipt::default()
        };
        if !journal.operation.is_empty() {
            scene.seen.try_send(tag_arn_call(live.arn(), &receipt.to_tags()))?;
        }
        Ok(self.shortfalls(edit, &journal).join(" "))
    }

    /// What a rollback has not restored.
    fn shortfalls(&self, edit: Edit, journal: &Journal) -> Vec<String> {
        let is_lost = |row: &&Row| journal.lost.contains(row.code) || journal.operation.is_empty();
        let lost = rows_of(edit.desired.kind()).iter().filter(|row| journal.has_written(row)).filter(is_lost);
        let lists = [
            (
                "There was no room to save what was live, so the old template's values are back",
                lost.map(|row| row.path).collect(),
            ),
            ("Changed since the update, and so left alone", self.left.iter().map(String::as_str).collect()),
            (
                "Not in the old template, and so not restored",
                Vec::from_iter(edit.loses_secret(journal).then_some("ClientSecret")),
            ),
        ];
        lists
            .iter()
            .filter(|(_, paths)| !paths.is_empty())
            .map(|(lead, paths)| format!("{lead}: {}.", paths.join(", ")))
            .collect()
    }
}

fn detailed(scene: &Scene, edit: Edit, live: &Router) -> Step<Router> {
    if edit.touches(ATTRIBUTES) { look::with_attributes(scene, live) } else { Ok(live.clone()) }
}

/// A rollback never replaces. The old one is still there, and CloudFormation deletes the new one.
fn reinstate(live: &Router) -> Step<End> {
    let account = load_balancing_resource(live.arn()).and_then(|resource| live.arn().strip_suffix(resource));
    Ok(match Owner::from_tags(&live.tags()).and_then(|owner| owner.replaces).zip(account) {
        Some((replaced, account)) => End::Reinstated(format!("{account}{replaced}")),
        None => End::Finished(format!("{} stays: it does not record which one it replaced.", live.name())),
    })
}

fn deleted_by_hand(scene: &Scene) -> Failure {
    let (noun, arn) = (scene.request.desired.kind().noun(), &scene.request.physical_id);
    Failure::new(
        Code::NotFound,
        format!("The {noun} {arn} has been deleted. To have it made again, give it a new logical id."),
    )
}
