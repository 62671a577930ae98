//! Stopping a deployment of ours, and saying where the traffic is.

use super::*;
use crate::machine::stop::{StopShift, stop_rollout, whereabouts};

fn stop(it: &mut StopShift, s: &Scene) -> Step<String> {
    whereabouts(s, &place(), "d-2", "web:1", &it.step(s, "d-2")?)
}

fn ask(w: &mut World) -> Step<String> {
    w.step(&mut StopShift::Asking, stop)
}

#[test]
fn a_running_deployment_is_stopped_once_with_rollback_which_is_awaited() {
    let (w, it) = (&mut world(), &mut StopShift::Asking);
    w.knows(ours(2, "InProgress")).on(StopDeployment, json!({ "status": "Succeeded" }));
    w.step(it, stop).is("wait 2 Waiting for the deployment d-2 to stop.");
    assert_eq!(*w.input(StopDeployment), json!({ "deploymentId": "d-2", "autoRollbackEnabled": true }));
    w.at(3000).step(it, stop).is("wait 5 *to stop.");
    assert_eq!(w.sent, []);
    w.knows(undone_by("d-3", ours(2, "Stopped"))).step(it, stop).is("fail GetDeployment*");
    w.knows(deployment(3, "InProgress")).step(it, stop).is("wait 5 Waiting for CodeDeploy's rollback d-3.");
    w.knows(deployment(3, "Failed")).step(it, stop).is("ok CodeDeploy's rollback d-3 did not finish either*");
    w.knows(deployment(3, "Succeeded")).step(it, stop).is("ok Traffic stayed on web:1.");
    w.target(shift_begun(target("Failed", 0, 2))).step(it, stop).is("ok Traffic is back on web:1.");
}

#[test]
fn a_queued_deployment_is_withdrawn_without_a_rollback() {
    let w = &mut world();
    ask(w.knows(ours(2, "Queued"))).is("wait 2 *to stop.");
    ask(w.on(StopDeployment, json!({ "status": "Succeeded" }))).is("ok Traffic stayed on web:1.");
    assert_eq!(w.input(StopDeployment)["autoRollbackEnabled"], false);
}

#[test]
fn a_stop_does_not_wait_for_reads_to_show_the_deployment() {
    let w = &mut world();
    ask(w.answers(GetDeployment, "DeploymentDoesNotExistException")).is("wait 2 *to stop.");
    assert_eq!(w.writes(), [StopDeployment]);
    ask(w.throttles(GetDeployment)).is("trouble");
}

#[test]
fn a_refused_stop_is_reported_unless_the_deployment_has_ended() {
    let w = &mut world();
    ask(w.knows(ours(2, "InProgress")).throttles(StopDeployment)).is("trouble");
    ask(w.denies(StopDeployment)).is("ok The deployment d-2 could not be stopped, and is still running.");
    ask(w.answers(StopDeployment, "DeploymentAlreadyCompletedException")).is("wait 2 *to stop.");
    ask(w.knows(ours(2, "Succeeded"))).is("ok The deployment finished before it could be stopped.");
    assert_eq!(w.sent, []);
}

#[test]
fn codedeploy_gets_at_most_ten_seconds_to_name_a_rollback() {
    let (w, it) = (&mut world(), &mut StopShift::Asking);
    w.knows(ours(2, "Failed")).step(it, stop).is("wait 2 *to name a rollback.");
    w.at(1007).step(it, stop).is("wait 2 *to name a rollback.");
    w.at(1008).step(it, stop).is("ok CodeDeploy started no rollback.");
    w.target(target("Failed", 10, 2)).step(it, stop).is("ok *10% of traffic is still on the new tasks.");
}

#[test]
fn an_ecs_deployment_is_stopped_by_its_record_which_gets_twenty_seconds_to_show() {
    let stop = |w: &mut World| w.shows(rolling()).ask(|s| stop_rollout(s, live(s)?, "ecs-svc/2", 1000.0));
    let w = &mut world();
    stop(w).is("ok Refused");
    stop(w.throttles(ListServiceDeployments)).is("wait 2 *so as to stop it.");
    stop(w.history([]).at(1019)).is("wait 2 *so as to stop it.");
    stop(w.at(1020)).is("ok Refused");
    stop(w.history([record(2, "STOPPED")])).is("ok Refused");
    stop(w.history([record(2, "ROLLBACK_IN_PROGRESS")])).is("ok Asked");
    assert_eq!(w.sent, []);
    stop(w.history([record(2, "IN_PROGRESS")])).is("ok Asked");
    assert_eq!(*w.input(StopServiceDeployment), json!({ "serviceDeploymentArn": "record-2", "stopType": "ROLLBACK" }));
    stop(w.throttles(StopServiceDeployment)).is("trouble");
    stop(w.denies(StopServiceDeployment)).is("ok Refused");
    stop(w.answers(StopServiceDeployment, "ConflictException")).is("ok Asked");
}
