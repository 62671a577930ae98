//! The quick, fixed part of the deterministic simulation. `make simulate` runs the long one.

use crate::prelude::*;
use ecs_delta_tests::simulation::{
    self, Birth, Ending, FIRST_HOSTILE_SEED, FIRST_ROUGH_SEED, Field, Race, Rival, Story, Update, Weather,
};
use ecs_delta_tests::stack::FORMS;

fn run_seeds(seeds: std::ops::Range<u64>) {
    let violations: Vec<String> = seeds.filter_map(|seed| simulation::run_seed(seed, true).err()).collect();
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn the_first_seeds_break_no_invariant() {
    run_seeds(0..150);
}

#[test]
fn the_next_seeds_break_no_invariant() {
    run_seeds(150..300);
}

#[test]
fn the_first_rough_seeds_break_no_invariant() {
    run_seeds(FIRST_ROUGH_SEED..FIRST_ROUGH_SEED + 50);
}

#[test]
fn the_first_hostile_seeds_break_no_invariant() {
    run_seeds(FIRST_HOSTILE_SEED..FIRST_HOSTILE_SEED + 100);
}

#[test]
fn the_first_seeds_of_listeners_break_no_invariant() {
    let seeds = [0, FIRST_ROUGH_SEED, FIRST_HOSTILE_SEED].into_iter().flat_map(|first| first..first + 50);
    let violations: Vec<_> = seeds.filter_map(|seed| simulation::listeners::run_seed(seed, true).err()).collect();
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

/// It must not save the first one's new target group as what a rollback returns to.
#[test]
fn a_second_delivery_does_not_take_the_first_ones_write_for_drift() {
    for seed in [1_008_575, 1_008_836] {
        assert_eq!(simulation::listeners::run_seed(seed, true).map(|(_, races)| races), Ok(Vec::new()));
    }
}

/// No finding is about `field`, excused or not.
fn keeps_right(seed: u64, field: &str) {
    let (_, verdict) = simulation::run_seed(seed, true).unwrap();
    assert!(!format!("{:?}", verdict.excused).contains(field), "{:?}", verdict.excused);
}

/// The retry cannot read the revision that its first attempt made.
#[test]
fn a_retry_keeps_the_journals_note_of_what_only_a_revision_shows() {
    keeps_right(114_014_825, "GatewayConnectors");
}

/// The next update reverses the edit, on a view from before the traffic shifted.
#[test]
fn a_deployment_found_without_a_journal_still_dates_later_views() {
    keeps_right(114_006_593, "TaskDefinition");
}

#[test]
fn a_replacement_that_cannot_keep_its_images_is_refused_before_a_hold_on_blue_is_ended() {
    keeps_right(14_015_214, "KeepLiveImages");
}

/// The service has no room for a receipt, and the view is from the midst of a release that was rolled back.
#[test]
fn a_revision_that_looked_live_is_deployed_once_a_reply_shows_otherwise() {
    keeps_right(18_100_026_654, "TaskDefinition");
}

/// The rollback ended on a view from before the release, and the next update's view is from its midst.
#[test]
fn a_value_of_a_release_that_was_rolled_back_is_not_taken_for_live() {
    keeps_right(20_100_019_676, "NetworkConfiguration");
}

/// DescribeStacks is denied, and the retry's second look shows the tags from before the rollback.
#[test]
fn a_retried_rollback_stays_one() {
    keeps_right(23_100_029_200, "TaskDefinition");
}

/// The history shows `outcome`, as a result of that race.
fn meets(seed: u64, race: Race, outcome: &str) {
    let (history, verdict) = simulation::run_seed(seed, true).unwrap();
    let found: Vec<_> = verdict.excused.iter().map(|(race, it)| (*race, it.describe(&history))).collect();
    assert!(found.iter().any(|(by, text)| *by == race && text.contains(outcome)), "{found:?}");
}

#[test]
fn a_rollback_reverts_what_a_late_delivery_deploys_over_it() {
    meets(14_100_025_552, Race::LateWrite, "Rollback request-5 started a second deployment");
    keeps_right(14_100_025_552, "Value");
}

#[test]
fn a_journal_in_doubt_keeps_its_notes_from_before_an_edit_by_hand() {
    meets(19_100_025_722, Race::BlindSpot, "left DeploymentConfiguration.Strategy");
}

#[test]
fn a_late_create_that_sees_neither_the_stack_nor_the_deleted_service_makes_it_again() {
    meets(22_100_014_250, Race::LateWrite, "Stray");
}

/// One delivery takes the replacement for a rollback, and the other removes the service that it has made.
#[test]
fn a_replacement_that_succeeds_on_the_old_service_is_a_finding() {
    meets(24_100_020_191, Race::Direction, "Premature");
    meets(24_100_020_191, Race::CameUpUnseen, "DeleteService");
}

#[test]
fn a_create_deployment_that_lands_after_its_update_takes_back_a_later_image() {
    meets(16_100_030_641, Race::LateWrite, "deployed an older image");
}

#[test]
fn a_late_write_of_a_copy_that_has_been_derived_again_is_taken_for_a_release() {
    meets(16_100_024_525, Race::Twin, "started a second deployment");
}

#[test]
fn a_rollback_fails_once_its_cancelled_update_has_been_taken_for_one() {
    meets(16_000_009_837, Race::Direction, "does not show a stack operation");
}

/// Its first attempt has deployed over a release that no look showed, and died before the audit.
#[test]
fn a_retried_rollback_owns_up_to_the_release_that_it_has_overrun() {
    let (history, _) = simulation::run_seed(15_100_004_743, true).unwrap();
    let answer = &history.operations.last().unwrap().answer;
    assert!(answer.status == "FAILED" && answer.message.contains("older than the release"), "{}", answer.message);
}

/// Two deliveries each register a copy, and the journal names the one that was not deployed.
#[test]
fn a_retry_knows_a_twins_copy_by_its_content() {
    keeps_right(16_026_446, "Duplicate");
}

#[test]
fn a_breaker_whose_note_a_twin_erased_does_not_bar_the_way_back_to_code_deploy() {
    keeps_right(15_014_220, "DeploymentController");
}

#[test]
fn a_deployment_that_is_found_after_it_has_failed_still_names_its_cause() {
    keeps_right(728_883, "CauseNotNamed");
}

#[test]
fn a_retry_keeps_the_receipts_word_that_a_deployment_was_withdrawn() {
    keeps_right(815_450, "stopped by a user");
}

/// Both were built on a view from before a release, and the second has succeeded before either is listed.
#[test]
fn a_twin_that_has_succeeded_is_still_held_against_the_releases_before_it() {
    let (history, _) = simulation::run_seed(121_026_054, true).unwrap();
    assert!(history.operations[3].answer.message.contains("older than the release"));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..8 {
        let [first, second] = [(); 2].map(|()| simulation::run(&Story::from_seed(seed), false));
        assert_eq!((first.attempts, first.writes), (second.attempts, second.writes));
    }
}

#[test]
fn a_seed_makes_the_same_calls_with_and_without_the_sdk() {
    for seed in (0..8).chain(FIRST_HOSTILE_SEED..FIRST_HOSTILE_SEED + 8) {
        let [through, past] = [true, false].map(|through_sdk| {
            let history = simulation::run(&Story { through_sdk, ..Story::from_seed(seed) }, false);
            history.attempts.into_iter().map(|it| (it.request, it.api, it.fault)).collect::<Vec<_>>()
        });
        assert_eq!(through, past, "seed {seed}");
    }
}

#[test]
fn the_stories_set_out_to_edit_every_property() {
    let updates = (0..2000).flat_map(|seed| Story::from_seed(seed).updates);
    let edited: Vec<Field> = updates.flat_map(|update| update.edits).collect();
    assert_eq!(Field::all().find(|field| !edited.contains(field)), None);
}

fn main_stories(form: Form, properties: Value) -> Vec<Story> {
    let quiet = Story::of(form, patched(&properties, &json!({ "Rollout": { "MaxFailedTasks": 1 } })));
    let with = |update| Story { updates: vec![update], ..quiet.clone() };
    let everything = Update { edits: vec![Field::TASK_DEFINITION, Field::COUNT, Field::TAGS], ..Update::default() };
    vec![
        Story { delete: true, ..quiet.clone() },
        Story { birth: Birth::Broken, ..quiet.clone() },
        with(Update { ending: Ending::RolledBack, ..everything.clone() }),
        with(Update { defect: Some("missing"), ..everything.clone() }),
        with(Update { edits: vec![Field::TASK_DEFINITION], ending: Ending::CancelledAfter(8.0), ..Update::default() }),
        Story { lambda_timeout: 24.0, ..with(Update { edits: vec![Field::FORCE], ..Update::default() }) },
    ]
}

fn crash_around_every_call(properties: &Value) {
    crash_in(FORMS.into_iter().flat_map(|form| main_stories(form, properties.clone())));
}

fn crash_in(stories: impl IntoIterator<Item = Story>) {
    for story in stories {
        let calls = simulation::run(&story, false).attempts.len();
        for (nth, fault) in (0..calls).flat_map(|nth| [(nth, Fault::CrashBefore), (nth, Fault::CrashAfter)]) {
            let story = Story { weather: Weather::At(nth, fault), through_sdk: false, ..story.clone() };
            if let Err(violation) = simulation::check(&simulation::run(&story, false)) {
                simulation::run(&story, true);
                panic!("{violation}\n{story:?}");
            }
        }
    }
}

#[test]
fn a_rolling_service_survives_a_crash_before_and_after_every_call() {
    crash_around_every_call(&rolling());
}

#[test]
fn a_code_deploy_service_survives_a_crash_before_and_after_every_call() {
    crash_around_every_call(&code_deploy());
}

/// The checks allow one deployment, and no older image in it.
#[test]
fn a_derived_revision_survives_a_crash_before_and_after_every_call() {
    let rivals = vec![(0.0, Rival::Pipeline)];
    let edit = Update { edits: vec![Field::TASK_DEFINITION], variant: 12, pause: 60.0, rivals, ..Update::default() };
    let updates = [Update { ending: Ending::RolledBack, ..edit.clone() }, Update { defect: Some("missing"), ..edit }];
    for (form, properties) in FORMS.into_iter().flat_map(|form| [(form, rolling()), (form, code_deploy())]) {
        let quiet = Story::of(form, patched(&properties, &json!({ "Rollout": { "MaxFailedTasks": 1 } }))).sharing();
        let stories = updates.clone().map(|update| Story { updates: vec![update], ..quiet.clone() });
        for story in &stories {
            assert!(simulation::run(story, false).attempts.iter().any(|it| it.api == "RegisterTaskDefinition"));
        }
        crash_in(stories);
    }
}

#[test]
fn a_replacement_survives_a_crash_before_and_after_every_call() {
    let replace = async |form, image: &str, nth, fault| {
        let world = World::in_process().with_shop();
        world.control(json!({ "Timing": { "start": 2, "healthy": 2, "drain": 2, "settle": 0 } }));
        let mut stack = Stack::new(&world, form, "shop");
        let old =
            stack.create(patched(&rolling(), &json!({ "Rollout": { "MaxFailedTasks": 1 } }))).await.ok().physical_id;
        world.state().apis.clear();
        let mut faults = Weather::At(nth, fault).faults();
        world.inject(move |_, call| faults(call));
        let replaced =
            stack.update(json!({ "ServiceName": "web2", "TaskDefinition": world.register(image) })).await.succeeded();
        if replaced {
            stack.delete_id(&old).await.ok()
        } else {
            stack.roll_back().await.ok()
        };
        world.quiesce().await;
        let statuses = [SERVICE, "web2"].map(|name| world.describe(CLUSTER, name)["status"] == "ACTIVE");
        assert_eq!(
            (replaced, statuses),
            (image == "app", [!replaced, replaced]),
            "{form:?}, {image}, {fault:?} at call {nth}"
        );
        world.state().apis.values().map(Vec::len).sum::<usize>() > nth
    };
    for (form, image) in FORMS.into_iter().flat_map(|form| [(form, "app"), (form, "missing")]) {
        for fault in [Fault::CrashBefore, Fault::CrashAfter] {
            assert!((0..).take_while(|nth| on_virtual_time(replace(form, image, *nth, fault))).count() > 5);
        }
    }
}
