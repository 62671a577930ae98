//! Every property of a listener and a rule can be set, changed and removed.

use crate::listener_traffic::in_front;
use crate::prelude::*;
use ecs_delta_handler::model::ResourceKind;
use ecs_delta_handler::model::schema::{Kind, Shape};
use ecs_delta_handler::policy::rows_of;
use ecs_delta_handler::records::Journal;
use ecs_delta_tests::routing::*;
use std::collections::BTreeSet;

const SECRET: &str = "oidc-client-secret-1234";
const FRAME: &str = "routing.http.response.x_frame_options.header_value";

/// Each kind of action with every member, for one that has no forward to keep.
fn every_action() -> Vec<Value> {
    let session = json!({
        "SessionCookieName": "c", "Scope": "email", "SessionTimeout": 60, "OnUnauthenticatedRequest": "deny",
        "AuthenticationRequestExtraParams": { "prompt": "007" },
    });
    let pool = json!({ "UserPoolArn": "pool", "UserPoolClientId": "client", "UserPoolDomain": "domain" });
    let claims = json!([{ "Format": "single-string", "Name": "team", "Values": ["shop"] }]);
    let jwt = json!({ "JwksEndpoint": "https://id.example/keys", "Issuer": "shop", "AdditionalClaims": claims });
    let last = json!({ "Type": "fixed-response", "Order": 2, "FixedResponseConfig": {
        "StatusCode": "200", "ContentType": "text/plain", "MessageBody": "a < b & c",
    }});
    let mut oidc = behind_oidc(SECRET, &last);
    oidc[0] = patched(&oidc[0], &json!({ "AuthenticateOidcConfig": session }));
    let mut kept = oidc.clone();
    let keeping = json!({ "ClientSecret": null, "UseExistingClientSecret": true, "Scope": "profile" });
    kept[0] = patched(&oidc[0], &json!({ "AuthenticateOidcConfig": keeping }));
    let redirect = json!({
        "Protocol": "HTTPS", "Host": "h", "Port": "444", "Path": "/p", "Query": "", "StatusCode": "HTTP_301",
    });
    let mut sticky = forward(&[(BLUE, 3)]);
    sticky["TargetGroupArn"] = BLUE.into();
    sticky["ForwardConfig"]["TargetGroupStickinessConfig"] = json!({ "Enabled": true, "DurationSeconds": 5 });
    vec![
        oidc,
        kept,
        json!([{ "Type": "authenticate-cognito", "Order": 1, "AuthenticateCognitoConfig": patched(&pool, &session) }, last]),
        json!([{ "Type": "jwt-validation", "Order": 1, "JwtValidationConfig": jwt }, last]),
        json!([{ "Type": "redirect", "RedirectConfig": redirect }]),
        json!([{ "Type": "redirect", "RedirectConfig": patched(&redirect, &json!({ "Query": null })) }]),
        json!([sticky]),
    ]
}

fn tag_edits() -> [Value; 3] {
    let tag = |value| json!({ "Tags": [{ "Key": "team", "Value": value }] });
    [tag("007"), tag(""), json!({ "Tags": null })]
}

fn listener_edits() -> Vec<Value> {
    let filters = json!([{ "Field": "san-dns", "Action": "accept", "MatchType": "exact", "Value": "shop" }]);
    let verify = json!({
        "Mode": "verify", "TrustStoreArn": "store", "IgnoreClientCertificateExpiry": true,
        "AdvertiseTrustStoreCaNames": "on", "ClientCertificateIdentityFilters": filters,
    });
    let fewer = json!({ "IgnoreClientCertificateExpiry": null, "AdvertiseTrustStoreCaNames": null, "ClientCertificateIdentityFilters": null });
    let attribute = |key, value| json!({ "ListenerAttributes": [{ "Key": key, "Value": value }] });
    let settings = [
        json!({ "Port": 8443 }),
        json!({ "Certificates": certificate("second") }),
        json!({ "SslPolicy": "one" }),
        json!({ "SslPolicy": "other" }),
        json!({ "SslPolicy": null }),
        json!({ "MutualAuthentication": verify }),
        json!({ "MutualAuthentication": fewer }),
        json!({ "MutualAuthentication": null }),
        json!({ "Protocol": "HTTP", "Certificates": null }),
        json!({ "Protocol": "HTTPS", "Certificates": certificate("first") }),
        attribute(FRAME, "DENY"),
        attribute(FRAME, "SAMEORIGIN"),
        attribute("routing.http.response.server.enabled", "false"),
        json!({ "ListenerAttributes": null }),
    ];
    let actions = every_action().into_iter().map(|it| json!({ "DefaultActions": it }));
    settings.into_iter().chain(tag_edits()).chain(actions).collect()
}

fn network_edits() -> Vec<Value> {
    let idle = json!([{ "Key": "tcp.idle_timeout.seconds", "Value": "100" }]);
    let policies = [json!(["HTTP2Only"]), json!(["HTTP1Only"]), Value::Null].map(|it| json!({ "AlpnPolicy": it }));
    let on_tcp = json!({ "Protocol": "TCP", "Certificates": null });
    let attributes = [idle, Value::Null].map(|it| json!({ "ListenerAttributes": it }));
    policies.into_iter().chain([on_tcp]).chain(attributes).collect()
}

fn rule_edits() -> Vec<Value> {
    let both = json!({ "Values": ["a.example"], "RegexValues": ["^a"] });
    let conditions = json!([
        { "Field": "host-header", "HostHeaderConfig": both },
        { "Field": "path-pattern", "PathPatternConfig": both },
        { "Field": "http-header", "HttpHeaderConfig": patched(&both, &json!({ "HttpHeaderName": "x" })) },
        { "Field": "http-request-method", "HttpRequestMethodConfig": { "Values": ["GET"] } },
        { "Field": "query-string", "QueryStringConfig": { "Values": [{ "Key": "v", "Value": "007" }] } },
        { "Field": "source-ip", "SourceIpConfig": { "Values": ["10.0.0.0/8"], "IpAddressType": "ipv4" } },
    ]);
    let rewrites = json!({ "Rewrites": [{ "Regex": "^/api", "Replace": "" }] });
    let settings = [
        json!({ "Priority": 11 }),
        json!({ "Conditions": conditions }),
        json!({ "Conditions": [{ "Field": "path-pattern", "RegexValues": ["^/"] }] }),
        json!({ "Conditions": path("/v2") }),
        json!({ "Transforms": [{ "Type": "url-rewrite", "UrlRewriteConfig": rewrites }] }),
        json!({ "Transforms": [{ "Type": "host-header-rewrite", "HostHeaderRewriteConfig": rewrites }] }),
        json!({ "Transforms": null }),
    ];
    settings
        .into_iter()
        .chain(tag_edits())
        .chain(every_action().into_iter().map(|it| json!({ "Actions": it })))
        .collect()
}

/// Without what identifies it, our own tags, and members that say what their absence says.
fn state(world: &World, arn: &str) -> Value {
    let mut shown =
        patched(&world.routing(arn), &json!({ "ListenerArn": null, "LoadBalancerArn": null, "RuleArn": null }));
    let is_default = |it: &Value| it.is_blank() || *it == false || *it == "off" || *it == json!(["None"]);
    if let Some(members) = shown.get_mut("MutualAuthentication").and_then(Value::as_object_mut) {
        members.retain(|_, it| !is_default(it));
    }
    shown.as_object_mut().unwrap().retain(|_, it| !is_default(it));
    let mut tags = world.routing_tags(arn);
    tags.retain(|key, _| !key.starts_with("ecs-delta:"));
    json!([shown, tags, arn.contains(":listener/").then(|| world.attributes(arn))])
}

/// What the simulator makes of a template, with no handler between.
fn made_directly(properties: &Value) -> Value {
    let (world, mut properties) = (World::in_process(), properties.clone());
    if !properties["ListenerArn"].is_null() {
        properties["ListenerArn"] = world.create_by_hand(&listener()).into();
    }
    for name in ["DefaultActions", "Actions"] {
        if let Some(config) = properties.pointer_mut(&format!("/{name}/0/AuthenticateOidcConfig")) {
            *config = patched(config, &json!({ "ClientSecret": SECRET, "UseExistingClientSecret": null }));
        }
    }
    let attributes = properties.remove_key("ListenerAttributes");
    let arn = world.create_by_hand(&properties);
    attributes.map(|it| world.call("ModifyListenerAttributes", json!({ "ListenerArn": arn, "Attributes": it })));
    state(&world, &arn)
}

fn paths(shape: Shape, value: Option<&Value>, path: &str, found: &mut BTreeSet<String>) {
    match (shape.kind(), value) {
        (Kind::List, None) => paths(shape.item(), None, path, found),
        (Kind::List, Some(list)) => list.items().iter().for_each(|it| paths(shape.item(), Some(it), path, found)),
        _ => {
            for (name, member) in shape.members().filter(|(name, _)| value.is_none_or(|it| !it[name].is_null())) {
                found.insert(format!("{path}/{name}"));
                paths(member, value.map(|it| &it[name]), &format!("{path}/{name}"), found);
            }
        }
    }
}

#[test]
fn the_edits_below_and_the_policy_table_cover_every_member_of_the_schema() {
    for (kind, edits) in
        [(ResourceKind::Listener, [listener_edits(), network_edits()].concat()), (ResourceKind::Rule, rule_edits())]
    {
        let (shape, mut all, mut edited) = (Shape::of(kind), BTreeSet::new(), BTreeSet::new());
        paths(shape, None, "", &mut all);
        edits.iter().for_each(|edit| paths(shape, Some(edit), "", &mut edited));
        assert_eq!(
            Vec::from_iter(all.difference(&edited)),
            [&"/AdoptExisting".to_owned(), &format!("/{}", kind.parent())]
        );
        let rows = rows_of(kind).iter();
        assert_eq!(BTreeSet::from_iter(rows.clone().map(|it| it.path)), shape.members().map(|it| it.0).collect());
        assert_eq!(BTreeSet::from_iter(rows.clone().map(|it| it.code)).len(), rows.len());
    }
}

custom_form!(
    async fn each_edit_ends_as_a_create_would_and_its_rollback_as_it_began() {
        let world = World::in_process();
        let bare = patched(&listener(), &json!({ "DefaultActions": not_found() }));
        let parent = world.create_by_hand(&patched(&bare, &json!({ "Port": 1 })));
        for (properties, edits) in [
            (bare.clone(), listener_edits()),
            (patched(&bare, &json!({ "LoadBalancerArn": NLB, "Protocol": "TLS" })), network_edits()),
            (patched(&rule(&parent), &json!({ "Actions": not_found() })), rule_edits()),
        ] {
            let mut stack = created(&world, properties).await;
            for edit in edits {
                let before = state(&world, &stack.physical_id);
                let answer = stack.update(edit.clone()).await.ok();
                assert!(answer.seconds() < 2.0, "a value that is live read as drift before {edit}");
                assert_eq!(state(&world, &stack.physical_id), made_directly(&stack.properties), "{edit}");
                sleep(5.0).await;
                // AWS forgets a secret with its action, and then only a template has it.
                if !before.to_string().contains("profile") {
                    stack.roll_back().await.ok();
                    assert_eq!(state(&world, &stack.physical_id), before, "the rollback of {edit}");
                    sleep(5.0).await;
                    stack.update(edit).await.ok();
                }
                sleep(5.0).await;
            }
        }
    }

    async fn another_spelling_is_no_change() {
        let (_, mut listener, mut rule) = in_front().await;
        let defaults = json!({
            "SslPolicy": "ELBSecurityPolicy-2016-08", "MutualAuthentication": { "Mode": "off" }, "Tags": [],
            "ListenerAttributes": [{ "Key": "routing.http.response.server.enabled", "Value": true }],
            "DefaultActions": [patched(&forward(&[(BLUE, 1)]), &json!({ "Order": 5 }))],
        });
        assert_eq!(listener.update(defaults).await.ok().calls.iter().filter(|it| it.write).count(), 0);
        let conditions = json!([{ "Field": "path-pattern", "PathPatternConfig": { "Values": ["/api/*"] } }]);
        let respelt = json!({ "Conditions": conditions, "Actions": [forward(&[(GREEN, 0), (BLUE, 1)])] });
        assert_eq!(rule.update(respelt).await.ok().called(&[]).message, "");
    }

    async fn a_rollback_restores_what_was_set_by_hand_and_what_a_new_protocol_dropped() {
        let (world, mut listener, _) = in_front().await;
        let arn = listener.physical_id.clone();
        world.call("ModifyListener", json!({ "ListenerArn": arn, "Port": 444, "SslPolicy": "strict" }));
        let before = state(&world, &arn);
        listener.update(json!({ "Port": 80, "Protocol": "HTTP", "Certificates": null })).await.ok();
        listener.roll_back().await.ok();
        assert_eq!(state(&world, &arn), before);

        listener.update(json!({ "Port": 445, "Certificates": certificate("second") })).await.ok();
        world.call("ModifyListener", json!({ "ListenerArn": arn, "Port": 446 }));
        let restored = json!([{ "ModifyListener": { "Certificates": certificate("first") } }]);
        assert!(listener.roll_back().await.ok().wrote(restored).message.ends_with("left alone: Port."));
    }

    async fn what_aws_refuses_fails_the_update_and_its_rollback_writes_nothing() {
        let (_, mut listener, _) = in_front().await;
        for (edit, code) in [
            (json!({ "Certificates": certificate("missing") }), "CertificateNotFound"),
            (json!({ "ListenerAttributes": [{ "Key": "unknown", "Value": "1" }] }), "InvalidConfigurationRequest"),
        ] {
            assert_eq!(listener.update(edit).await.fails(&[code]).seconds() > 100.0, code == "CertificateNotFound");
            listener.roll_back().await.ok().called(&[]);
            sleep(5.0).await;
        }
    }

    async fn a_move_to_tls_which_has_no_attributes_rolls_back() {
        let world = World::in_process();
        let idle = json!([{ "Key": "tcp.idle_timeout.seconds", "Value": "100" }]);
        let on_tcp =
            json!({ "LoadBalancerArn": NLB, "Protocol": "TCP", "Certificates": null, "ListenerAttributes": idle });
        let mut stack = created(&world, patched(&listener(), &on_tcp)).await;
        let before = state(&world, &stack.physical_id);
        stack
            .update(json!({ "Protocol": "TLS", "Certificates": certificate("first"), "ListenerAttributes": null }))
            .await
            .ok();
        stack.roll_back().await.ok();
        assert_eq!(state(&world, &stack.physical_id), before);
    }

    async fn a_rollback_says_when_a_secret_that_only_aws_had_is_gone() {
        let (_, _, mut rule) = in_front().await;
        let to_blue = forward(&[(BLUE, 100), (GREEN, 0)]);
        let mut keeping = behind_oidc(SECRET, &to_blue);
        rule.update(json!({ "Actions": keeping })).await.ok();
        keeping[0] = patched(
            &keeping[0],
            &json!({ "AuthenticateOidcConfig": { "ClientSecret": null, "UseExistingClientSecret": true } }),
        );
        rule.update(json!({ "Actions": keeping })).await.ok();
        rule.update(json!({ "Actions": behind_oidc("another-secret", &to_blue) })).await.ok();
        assert!(rule.roll_back().await.ok().message.ends_with("not restored: ClientSecret."));
        sleep(5.0).await;
        rule.update(json!({ "Actions": [to_blue] })).await.ok();
        rule.roll_back().await.fails(&["no OIDC action is live", "by hand"]);
    }

    async fn bad_properties_are_refused_by_name() {
        let (_, mut listener, _) = in_front().await;
        let unresolved = behind_oidc("{{resolve:secretsmanager:shop}}", &forward(&[(BLUE, 1)]));
        for (edit, fragment) in [
            (json!({ "Prot": 1 }), "Prot: unknown property (did you mean Port?)"),
            (json!({ "Certificates": null }), "Certificates: a listener for HTTPS needs one"),
            (json!({ "Protocol": "HTTP" }), "Certificates: a listener for HTTP takes none"),
            (json!({ "DefaultActions": [{ "Type": "forward" }] }), "DefaultActions[0]: needs a target group"),
            (json!({ "DefaultActions": unresolved }), "DefaultActions: CloudFormation resolves no secure reference"),
            (json!({ "SslPolicy": "{{resolve:ssm-secure:shop}}" }), "SslPolicy: CloudFormation resolves no"),
        ] {
            listener.update(edit).await.refused(&[fragment]);
            listener.roll_back().await.ok().called(&[]);
            sleep(5.0).await;
        }
    }

    async fn an_oidc_secret_is_sent_only_when_it_changes_and_is_written_nowhere_else() {
        let (world, _, mut rule) = in_front().await;
        let (arn, to_blue) = (rule.physical_id.clone(), forward(&[(BLUE, 100), (GREEN, 0)]));
        let mut actions = behind_oidc(SECRET, &to_blue);
        rule.update(json!({ "Actions": actions })).await.ok();
        let mut rotated = behind_oidc("rotated-by-hand", &to_blue);
        rotated[0]["AuthenticateOidcConfig"]["Scope"] = "email".into();
        world.call("ModifyRule", json!({ "RuleArn": arn, "Actions": rotated }));

        // It waits for a canary, through a hand-over.
        world.state().lambda_timeout = 120.0;
        world.start_pipeline(&world.register("app:2")).unwrap();
        sleep(90.0).await;
        actions[0]["AuthenticateOidcConfig"]["Scope"] = "profile".into();
        rule.update(json!({ "Actions": actions })).await.ok();
        assert_eq!(world.control(json!({ "ClientSecret": arn })), "rotated-by-hand");
        let journal = Journal::from_tags(&world.routing_tags(&arn), Journal::UPDATE).unwrap();
        assert!(json!(journal).to_string().contains("email"));

        actions[0]["AuthenticateOidcConfig"] = format!("ClientSecret: {SECRET}").into();
        rule.update(json!({ "Actions": actions })).await.refused(&["AuthenticateOidcConfig: expected an object"]);
        let state = world.state();
        let contexts: Vec<_> = state.hand_overs.iter().map(|event| &event["EcsDeltaHandOver"]).collect();
        assert!(!contexts.is_empty());
        assert!(!json!([contexts, state.answers, journal]).to_string().contains(SECRET));
    }
);
