//! A request, a time and a table of canned replies, with the loop that takes a machine through them.

use super::*;
use crate::machine::{Decision, Outcome, Progress, decide};
use crate::plan::{self, Plan, Situation};
use crate::properties::Properties;
use crate::records::Resource;
use crate::seen::{Seen, Sight};
use std::fmt::Debug;

/// The request's id, as records hold it.
pub const ME: &str = "0123456789";

/// A read that the table lacks is denied, and a write succeeds. Tags that are written show in later reads.
pub struct World {
    pub request: Request,
    pub now: f64,
    pub give_up_at: f64,
    /// Written tags do not show.
    pub lags: bool,
    /// The calls of the latest step or run.
    pub looked: Vec<Call>,
    pub sent: Vec<Call>,
    /// The tags of the one listener or rule.
    pub router_tags: Tags,
    services: Vec<Value>,
    replies: Vec<(Api, String, Result<Value, AwsError>)>,
}

/// A registry update from `web:1` to `web:2` that began at 1000, which is now, and has until 4000.
pub fn world() -> World {
    let template = json!({ "Cluster": "shop", "ServiceName": "web", "TaskDefinition": "web:1", "DesiredCount": 2 });
    let request = Request {
        action: Action::Update,
        form: Form::Registry { rollback: false, stack_tags: StackTags::default() },
        token: format!("{ME}abcdef"),
        resource: Resource { stack_id: Some("arn:stack/prod/1".into()), logical_id: "Web".into() },
        physical_id: ARN.into(),
        previous: Properties::parse(&template),
        desired: Properties::parse(&template.with("TaskDefinition", "web:2")),
        lacks_previous: false,
        time_limit: 3300.0,
        issued: None,
    };
    let (looked, sent, router_tags, services, replies) = Default::default();
    World { request, now: 1000.0, give_up_at: 4000.0, lags: false, looked, sent, router_tags, services, replies }
}

impl World {
    pub fn at(&mut self, now: impl Into<f64>) -> &mut Self {
        self.now = now.into();
        self
    }

    pub fn until(&mut self, give_up_at: impl Into<f64>) -> &mut Self {
        self.give_up_at = give_up_at.into();
        self
    }

    pub fn lagging(&mut self) -> &mut Self {
        self.lags = true;
        self
    }

    pub fn custom(&mut self) -> &mut Self {
        (self.request.form, self.request.issued) = (Form::Custom, Some(1000.0));
        self
    }

    pub fn doing(&mut self, action: Action) -> &mut Self {
        self.request.action = action;
        self
    }

    pub fn wants(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        self.request.desired = self.request.desired.with(path, value.into());
        self
    }

    pub fn had(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        self.request.previous = self.request.previous.with(path, value.into());
        self
    }

    pub fn keeps(&mut self, path: &str, value: impl Into<Value> + Clone) -> &mut Self {
        self.had(path, value.clone()).wants(path, value)
    }

    /// The update changes this property in place of the task definition.
    pub fn wants_only(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        self.wants("TaskDefinition", "web:1").wants(path, value)
    }

    /// Turns the request into the rollback of what it has been so far.
    pub fn reversed(&mut self) -> &mut Self {
        std::mem::swap(&mut self.request.previous, &mut self.request.desired);
        if let Form::Registry { rollback, .. } = &mut self.request.form {
            *rollback = true;
        }
        self
    }

    /// Both templates use CodeDeploy and name a group, which is idle.
    pub fn code_deploy(&mut self) -> &mut Self {
        let balancer = json!([{ "TargetGroupArn": BLUE, "ContainerName": "app", "ContainerPort": 80 }]);
        self.keeps("DeploymentController.Type", "CODE_DEPLOY").keeps("LoadBalancers", balancer);
        self.keeps("CodeDeploy", json!({ "ApplicationName": "app", "DeploymentGroupName": "group" }));
        self.on(GetDeploymentGroup, json!({ "deploymentGroupInfo": group_info() }));
        self.shows(blue()).lists([deployment(1, "Succeeded")])
    }

    pub fn shows(&mut self, service: Value) -> &mut Self {
        self.services.retain(|other| other["serviceName"] != service["serviceName"]);
        self.services.push(service);
        self
    }

    /// Shows another state of the service, with the tags that it has come to have.
    pub fn becomes(&mut self, service: Value) -> &mut Self {
        self.shows(service.tagged(self.tags()))
    }

    pub fn tagged(&mut self, tags: Tags) -> &mut Self {
        self.shows(self.services[0].clone().tagged(tags))
    }

    pub fn tags(&self) -> Tags {
        Live::new(self.services[0].clone()).tags()
    }

    pub fn journal(&self) -> Journal {
        Journal::from_tags(&self.tags(), Journal::UPDATE).expect("a journal")
    }

    pub fn receipt(&self) -> Receipt {
        Receipt::from_tags(&self.tags()).expect("a receipt")
    }

    pub fn owner(&self) -> Owner {
        Owner::from_tags(&self.tags()).expect("an owner")
    }

    /// The mark of a service that this request created.
    pub fn mine(&self) -> Owner {
        let created = Owner { created_by: ME.into(), ..Owner::default() };
        created.declaring(&self.request.resource, &self.request.previous, &Tags::new())
    }

    /// Shows the service with that mark.
    pub fn owns(&mut self, service: Value) -> &mut Self {
        self.shows(service.tagged(self.mine().to_tags()))
    }

    pub fn on(&mut self, api: Api, reply: Value) -> &mut Self {
        self.when(api, "", reply)
    }

    /// A reply for the calls whose input holds `fragment`. Later entries win.
    pub fn when(&mut self, api: Api, fragment: &str, reply: Value) -> &mut Self {
        self.replies.push((api, fragment.into(), Ok(reply)));
        self
    }

    pub fn errs(&mut self, api: Api, fragment: &str, code: &str, message: &str) -> &mut Self {
        self.replies.push((api, fragment.into(), Err(AwsError::answered(api, 400, code, message))));
        self
    }

    pub fn refuses(&mut self, api: Api, message: &str) -> &mut Self {
        self.errs(api, "", "InvalidParameterException", message)
    }

    pub fn answers(&mut self, api: Api, code: &str) -> &mut Self {
        self.errs(api, "", code, "no")
    }

    pub fn denies(&mut self, api: Api) -> &mut Self {
        self.answers(api, "AccessDeniedException")
    }

    pub fn throttles(&mut self, api: Api) -> &mut Self {
        self.answers(api, "ThrottlingException")
    }

    /// The call may have taken effect.
    pub fn faults(&mut self, api: Api) -> &mut Self {
        self.answers(api, "ServerException")
    }

    pub fn mends(&mut self, api: Api) -> &mut Self {
        self.replies.retain(|(other, ..)| *other != api);
        self
    }

    pub fn stack(&mut self, status: &str, began: u32) -> &mut Self {
        self.on(DescribeStacks, json!({ "Stacks": [stack(status, began)] }))
    }

    pub fn knows(&mut self, deployment: Value) -> &mut Self {
        self.when(GetDeployment, &deployment["deploymentId"].to_string(), json!({ "deploymentInfo": deployment }))
    }

    pub fn lists(&mut self, deployments: impl AsRef<[Value]>) -> &mut Self {
        let ids: Value = deployments.as_ref().iter().map(|it| it["deploymentId"].clone()).collect();
        deployments
            .as_ref()
            .iter()
            .fold(self.on(ListDeployments, json!({ "deployments": ids })), |world, it| world.knows(it.clone()))
    }

    pub fn target(&mut self, target: Value) -> &mut Self {
        self.on(GetDeploymentTarget, json!({ "deploymentTarget": { "ecsTarget": target } }))
    }

    pub fn history(&mut self, records: impl AsRef<[Value]>) -> &mut Self {
        self.on(ListServiceDeployments, json!({ "serviceDeployments": records.as_ref() }))
    }

    pub fn forwards(&mut self, actions: Value) -> &mut Self {
        self.on(DescribeListeners, json!({ "Listeners": [{ "DefaultActions": actions }] }))
    }

    /// So many tasks of the fleet `ecs-svc/<of>` have failed to start, at 1005.
    pub fn crashes(&mut self, count: usize, of: u32) -> &mut Self {
        let task = json!({
            "startedBy": format!("ecs-svc/{of}"), "stoppedAt": 1005, "taskDefinitionArn": format!("web:{of}"),
            "stopCode": "TaskFailedToStart", "stoppedReason": "No image",
        });
        let arns: Vec<_> = (0..count).map(|number| format!("task-{number}")).collect();
        let tasks: Value = arns.iter().map(|arn| task.clone().with("taskArn", arn.as_str())).collect();
        self.on(ListTasks, json!({ "taskArns": arns })).on(DescribeTasks, json!({ "tasks": tasks }))
    }

    pub fn plan(&self, service: &Value) -> Plan {
        let live = Live::new(service.clone());
        plan::plan(&Situation::new(&self.request.previous, &self.request.desired, &live)).unwrap()
    }

    pub fn reads(&self, api: Api) -> usize {
        self.looked.iter().filter(|call| call.api == api).count()
    }

    /// The writes other than those that add tags.
    pub fn writes(&self) -> Vec<Api> {
        self.sent.iter().map(|call| call.api).filter(|api| ![TagResource, AddTags].contains(api)).collect()
    }

    /// The input of the only write of this kind.
    #[track_caller]
    pub fn input(&self, api: Api) -> &Value {
        let calls: Vec<_> = self.sent.iter().filter(|call| call.api == api).collect();
        assert_eq!(calls.len(), 1, "{api} among {:?}", self.sent);
        &calls[0].input
    }

    /// A question that changes no state.
    pub fn ask<T>(&mut self, question: impl Fn(&Scene) -> Step<T>) -> Step<T> {
        self.step(&mut (), |(), scene| question(scene))
    }

    pub fn holds(&mut self, question: impl Fn(&Scene) -> bool) -> bool {
        self.ask(|scene| Ok(question(scene))).unwrap()
    }

    /// One step, with its calls answered.
    pub fn step<S: Clone, T>(&mut self, state: &mut S, step: impl Fn(&mut S, &Scene) -> Step<T>) -> Step<T> {
        self.drive(state, &step, false)
    }

    /// Steps until there is an end or a reason to wait.
    pub fn run<S: Clone, T>(&mut self, state: &mut S, step: impl Fn(&mut S, &Scene) -> Step<T>) -> Step<T> {
        self.drive(state, &step, true)
    }

    /// One invocation of the whole operation.
    pub fn invoke(&mut self, progress: &mut Progress) -> Step<String> {
        self.run(progress, |progress, scene| match decide(scene.request, progress, scene.seen, scene.now) {
            Decision::Look(looks) => Err(Halt::Look(looks)),
            Decision::Send(call) => Err(Halt::Send(call)),
            Decision::Again => Err(Halt::Again),
            Decision::Reread => Err(Halt::Reread),
            Decision::Stop(Outcome::Done) => Ok(progress.note.clone()),
            Decision::Stop(Outcome::Failed(failure)) => Err(Halt::Fail(failure)),
            Decision::Stop(Outcome::Overtaken) => Err(Halt::Overtaken),
            Decision::Stop(Outcome::Paused(pause)) => Err(Halt::Wait(pause, progress.note.clone())),
        })
    }

    pub fn begin(&self) -> Progress {
        Progress::new(&self.request, 1000.0)
    }

    fn drive<S: Clone, T>(&mut self, state: &mut S, step: &dyn Fn(&mut S, &Scene) -> Step<T>, on: bool) -> Step<T> {
        let mut seen = Seen::default();
        (self.looked, self.sent) = Default::default();
        for _ in 0..100 {
            let mut next = state.clone();
            let end = step(&mut next, &self.scene(&seen));
            if !matches!(end, Err(Halt::Look(_) | Halt::Send(_))) {
                *state = next;
            }
            if !end.as_ref().is_err_and(|halt| self.serve(&mut seen, halt, on)) {
                return end;
            }
        }
        panic!("the machine goes round in a circle");
    }

    fn scene<'a>(&'a self, seen: &'a Seen) -> Scene<'a> {
        let (request, give_up_at) = (&self.request, self.give_up_at);
        Scene {
            request,
            seen,
            now: self.now,
            started: 1000.0,
            give_up_at,
            answer_by: give_up_at + 240.0,
            undoing: None,
        }
    }

    /// False if the halt is for the test to see.
    fn serve(&mut self, seen: &mut Seen, halt: &Halt, goes_on: bool) -> bool {
        match halt {
            Halt::Look(looks) => {
                for call in looks.iter().map(|look| &look.call) {
                    seen.add_look(call.clone(), self.canned(call).unwrap_or_else(|| self.read(call)), self.now);
                    self.looked.push(call.clone());
                }
            }
            Halt::Send(call) => {
                let reply = self.canned(call).unwrap_or_else(|| self.write(call));
                seen.add_sent(call.clone(), reply, self.now);
                self.sent.push(call.clone());
            }
            Halt::Again if goes_on => seen.absorb_writes(),
            Halt::Reread if goes_on => seen.forget_service_and_stack(),
            _ => return false,
        }
        true
    }

    fn canned(&self, call: &Call) -> Option<Result<Value, AwsError>> {
        let mut replies = self.replies.iter();
        let entry = replies.rfind(|(api, fragment, _)| *api == call.api && call.input.to_string().contains(fragment));
        entry.map(|(.., reply)| reply.clone())
    }

    fn read(&self, call: &Call) -> Result<Value, AwsError> {
        if call.api == DescribeTags {
            let tags: Value =
                self.router_tags.iter().map(|(key, value)| json!({ "Key": key, "Value": value })).collect();
            return Ok(json!({ "TagDescriptions": [{ "Tags": tags }] }));
        }
        if call.api != DescribeServices {
            return Err(AwsError::answered(call.api, 403, "AccessDeniedException", "no"));
        }
        let is_it = |service: &&Value| {
            service["serviceName"] == call.input["services"][0]
                && call.input["cluster"] == crate::arn::name_of(service["clusterArn"].text())
        };
        Ok(json!({ "services": self.services.iter().filter(is_it).collect::<Vec<_>>() }))
    }

    fn write(&mut self, call: &Call) -> Result<Value, AwsError> {
        if call.api == AddTags && !self.lags {
            self.router_tags.extend(crate::view::keyed(&call.input["Tags"]));
        }
        let service = self.services.iter_mut().find(|service| service["serviceArn"] == call.input["resourceArn"]);
        if let Some(service) = service.filter(|_| !self.lags) {
            let live = Live::new(service.clone());
            let mut tags = live.tags();
            plan::apply_tags(&mut tags, call);
            if tags.len() > 50 {
                return Err(AwsError::answered(call.api, 400, "InvalidParameterException", "at most 50 tags"));
            }
            *service = live.with_tags(&tags).raw().clone();
        }
        Ok(json!({}))
    }
}

pub fn sight<'a>(scene: &Scene<'a>) -> Step<&'a Sight> {
    Ok(crate::observe::any_service(scene.seen, &place())?.expect("the service is shown"))
}

pub fn live<'a>(scene: &Scene<'a>) -> Step<&'a Live> {
    Ok(&sight(scene)?.live)
}

pub trait Expect {
    /// The end in words, as `ok <value>`, `wait <seconds> <note>`, `fail <message>`, `trouble`, `again`,
    /// `reread` or `overtaken`. A `*` stands for any text.
    fn is(&self, pattern: &str);
}

impl<T: Debug> Expect for Step<T> {
    #[track_caller]
    fn is(&self, pattern: &str) {
        let words = match self {
            Ok(value) => format!("ok {value:?}").replace('"', "").replace(" ()", ""),
            Err(Halt::Wait(pause, note)) => format!("wait {pause} {note}"),
            Err(Halt::Fail(failure)) => format!("fail {failure}"),
            Err(Halt::Trouble(_)) => "trouble".into(),
            Err(halt) => format!("{halt:?}").to_lowercase(),
        };
        assert!(matches(words.trim_end(), pattern), "expected `{pattern}`, found `{words}`");
    }
}

fn matches(text: &str, pattern: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return text == pattern };
    text.strip_prefix(head).is_some_and(|text| (0..=text.len()).any(|at| matches(&text[at..], rest)))
}
