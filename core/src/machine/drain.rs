//! Deletes a service that has been judged ours to delete, and waits until it is gone.

use super::pacing::{self, FIRST, NEAR};
use super::scene::Scene;
use super::stop::stop_call;
use crate::observe::{self, Place};
use crate::plan;
use crate::records::Marker;
use crate::seen::{Halt, Step, wait};
use crate::time::Seconds;
use crate::view::Live;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    /// When the service was created. ARNs repeat, so this tells it from a namesake.
    pub created: Seconds,
    /// ECS has accepted the call, so a view that shows the service ACTIVE is an old one.
    pub is_accepted: bool,
    /// Our own deployments that have been asked to stop.
    pub stopped: Vec<String>,
}

impl Drain {
    pub fn new(live: &Live) -> Self {
        Self { created: live.created(), is_accepted: !live.is_active(), stopped: Vec::new() }
    }

    pub fn step(&mut self, scene: &Scene, place: &Place) -> Step {
        let pause = pacing::poll(scene.now - scene.started, 0.0);
        let live = observe::any_service(scene.seen, place)?.map(|sight| &sight.live);
        let live = match live.map(|live| (live, live.created() - self.created)) {
            Some((_, later)) if later > 0.01 => return Ok(()),
            Some((live, later)) if later > -0.01 => live,
            None if self.is_accepted => return Ok(()),
            _ => return wait(pause, "Waiting for ECS to show the service."),
        };
        if live.is_inactive() {
            return Ok(());
        }
        if live.is_active() && !self.is_accepted {
            return self.delete(scene, live);
        }
        let running = live.running_count().unwrap_or_default();
        wait(pause, format!("The service {} is draining, with {running} tasks still running.", live.name()))
    }

    fn delete(&mut self, scene: &Scene, live: &Live) -> Step {
        self.stop_own_deployment(scene, live)?;
        let name = live.name();
        match scene.seen.send(plan::delete_call(live))? {
            Err(error) if error.mentions("deployments are active") => {
                wait(NEAR, format!("ECS will not delete the service {name} while a deployment is running on it."))
            }
            Err(error) if !error.means_service_is_gone() => Err(error.into()),
            _ => {
                self.is_accepted = true;
                wait(FIRST, format!("Deleting the service {name}."))
            }
        }
    }

    /// A deployment of ours would otherwise keep the group busy. Other people's are left alone.
    fn stop_own_deployment(&mut self, scene: &Scene, live: &Live) -> Step {
        let made = live.fleets().filter_map(|fleet| Some((fleet, fleet.made_by()?)));
        for (fleet, id) in made.filter(|(_, id)| live.fleets().count() > 1 && !self.stopped.iter().any(|it| it == id)) {
            let deployment = observe::optional(observe::deployment(scene.seen, id))?;
            if deployment.is_some_and(|deployment| !deployment.has_ended() && Marker::on(&deployment).is_some()) {
                // One that only holds blue is not rolled back: a replacement may now serve from its target group.
                scene.seen.try_send(stop_call(id, !fleet.is_primary()))?;
                self.stopped.push(id.into());
                return Err(Halt::Again);
            }
        }
        Ok(())
    }
}
