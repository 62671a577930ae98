import { CfnOutput, Fn, SecretValue, type Stack, Token } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import * as elbv2 from 'aws-cdk-lib/aws-elasticloadbalancingv2';
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { EcsDelta, EcsDeltaHandler, type Migration, type SharedOptions } from '../src';
import { LISTENER, RULE } from '../src/routes';
import './empty-handler';
import { addAspect, blueGreen, cfnOf, converted, CUSTOM, DEFAULT_TOKEN, fargate, l1, newStack } from './fixtures';
import { only, siblingOf, synth, type Synthesized } from './fixtures';
import { actionsIn, granted, policiesIn } from './policies';

const [OUR_LISTENER, OUR_RULE] = ['Custom::EcsListener', 'Custom::EcsListenerRule'];
const OWNED = { taskDefinitionOwner: 'stack' } as const;
const PROTECTED = { ...OWNED, protectListeners: true } as const;
const ELB = 'arn:aws:elasticloadbalancing:us-east-1:123456789012';
const NOT_FOUND = { type: 'fixed-response', fixedResponseConfig: { statusCode: '404' } };

const forwardTo = (targetGroupArn: string) => ({ type: 'forward', targetGroupArn });

function rule(stack: Stack, id: string, listenerArn: string, ...actions: elbv2.CfnListenerRule.ActionProperty[]) {
  const conditions = [{ field: 'path-pattern', values: ['/*'] }];
  return new elbv2.CfnListenerRule(stack, id, { listenerArn, priority: id.length, conditions, actions });
}

/** A load balancer with two routes to Blue or Green, and two that have nothing to do with them. */
function network(stack: Stack) {
  const group = (id: string) => new elbv2.CfnTargetGroup(stack, id).ref;
  const [blue, green, other] = [group('Blue'), group('Green'), group('Other')];
  const loadBalancerArn = new elbv2.CfnLoadBalancer(stack, 'Balancer').ref;
  const listener = new elbv2.CfnListener(stack, 'Http', { loadBalancerArn, defaultActions: [forwardTo(blue)] });
  new elbv2.CfnListener(stack, 'Admin', { loadBalancerArn, defaultActions: [NOT_FOUND] });
  rule(stack, 'Static', listener.ref, forwardTo(other));
  const forwardConfig = { targetGroups: [{ targetGroupArn: green }] };
  return { blue, green, listener, preview: rule(stack, 'Preview', listener.ref, { type: 'forward', forwardConfig }) };
}

/** By overrides, since the oldest aws-cdk-lib does not know ECS's own blue/green. */
function canary(stack: Stack, routes = network(stack), strategy = 'CANARY', id = 'Web') {
  const service = l1(stack, { loadBalancers: [{ targetGroupArn: routes.blue }] }, id);
  service.addPropertyOverride('DeploymentConfiguration.Strategy', strategy);
  service.addPropertyOverride('LoadBalancers.0.AdvancedConfiguration', { AlternateTargetGroupArn: routes.green });
  return { service, ...routes };
}

function ours({ Resources }: Synthesized): string[] {
  return Object.keys(Resources).filter((id) => Resources[id]?.Type.startsWith(OUR_LISTENER));
}

function bundled(build: (stack: Stack) => unknown, options?: SharedOptions): Synthesized {
  const stack = newStack();
  build(stack);
  addAspect(stack, { handler: EcsDeltaHandler.of(stack), ...PROTECTED, ...options });
  return synth(stack);
}

test("a CodeDeploy service's listener gets our type and a token, and nothing else changes", () => {
  const before = converted(blueGreen, OWNED);
  const { id, ...listener } = only(before, LISTENER);
  const Properties = { ...listener.Properties, ServiceToken: DEFAULT_TOKEN };
  const Resources = { ...before.Resources, [id]: { ...listener, Type: OUR_LISTENER, Properties } };
  assert.deepEqual(converted(blueGreen, PROTECTED), { ...before, Resources });
});

test('a registry service has listeners of the custom form', () => {
  const template = converted(blueGreen, { ...PROTECTED, form: 'registry' });
  assert.deepEqual(only(template, OUR_LISTENER).Properties.ServiceToken, DEFAULT_TOKEN);
});

for (const strategy of ['BLUE_GREEN', 'LINEAR', 'CANARY', Fn.importValue('strategy'), 'ROLLING']) {
  const name = Token.isUnresolved(strategy) ? 'a strategy that is a token' : strategy;
  test(`${name}: only the routes whose weights a release may move are protected`, () => {
    const template = converted((stack) => canary(stack, network(stack), strategy), PROTECTED);
    assert.deepEqual(ours(template), strategy === 'ROLLING' ? [] : ['Http', 'Preview']);
  });
}

test('a rule to a target group from outside the app is found by its ARN', () => {
  const template = converted((stack) => {
    const [blue, listener] = [Fn.importValue('blue'), Fn.importValue('listener')];
    l1(stack, { deploymentController: { type: 'CODE_DEPLOY' }, loadBalancers: [{ targetGroupArn: blue }] });
    rule(stack, 'Ours', listener, forwardTo(blue));
    rule(stack, 'Theirs', listener, forwardTo(Fn.importValue('other')));
  }, PROTECTED);
  assert.deepEqual(ours(template), ['Ours']);
});

test('a blue/green service with no route in the app is warned of', () => {
  const stack = newStack();
  l1(stack, { deploymentController: { type: 'CODE_DEPLOY' } });
  fargate(stack, {}, 'Rolling');
  addAspect(stack, PROTECTED);
  const warnings = Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('none is protected'));
  assert.deepEqual(
    warnings.map((it) => it.id),
    ['/Shop/Web'],
  );
});

test('one route can be left out, or be protected with no blue/green service', () => {
  const without = converted((stack) => {
    EcsDelta.configure(canary(stack).preview, { exclude: true });
  }, PROTECTED);
  assert.deepEqual(ours(without), ['Http']);
  const alone = converted((stack) => {
    EcsDelta.configure(network(stack).preview, { protectListeners: true });
  });
  assert.deepEqual(ours(alone), ['Preview']);
});

test('an excluded service keeps its native routes', () => {
  const template = converted((stack) => {
    EcsDelta.configure(canary(stack).service, { exclude: true });
  }, PROTECTED);
  assert.deepEqual(ours(template), []);
});

test('services that share a route must agree on its step, unless it has its own', () => {
  const shared = (own?: Migration) => (stack: Stack) => {
    const routes = network(stack);
    canary(stack, routes);
    EcsDelta.configure(canary(stack, routes, 'LINEAR', 'Api').service, { migration: 'own' });
    if (own) for (const it of [routes.listener, routes.preview]) EcsDelta.configure(it, { listenerMigration: own });
  };
  assert.throws(() => converted(shared(), PROTECTED), /Shop\/Http: .*different handlers or migration steps/);
  assert.deepEqual(ours(converted(shared('own'), PROTECTED)), ['HttpDelta', 'PreviewDelta']);
});

test('options that would have no effect, or cannot work, stop synthesis', () => {
  assert.throws(() => converted(canary, { listenerMigration: 'own' }), /needs protectListeners: true/);
  assert.throws(() => new EcsDelta({ listenerMigration: Fn.importValue('step') as Migration }), /known at synthesis/);
  const onListener = (options: SharedOptions) => (stack: Stack) => {
    EcsDelta.configure(canary(stack).listener, options);
  };
  assert.throws(() => converted(onListener({ listenerMigration: 'own' })), /has no effect here/);
  assert.throws(() => converted(onListener({ migration: 'own' }), PROTECTED), /migration is for services/);

  const withSecret = (stack: Stack) => {
    const ClientSecret = SecretValue.secretsManager('oidc').unsafeUnwrap();
    canary(stack).listener.addPropertyOverride('DefaultActions.0.AuthenticateOidcConfig', { ClientSecret });
  };
  assert.throws(() => converted(withSecret, { ...PROTECTED, migration: 'retain' }), /Shop\/Http: .*refer to a secret/);
  const withHeader = (stack: Stack) => {
    const Values = [SecretValue.secretsManager('origin').unsafeUnwrap()];
    canary(stack).listener.addPropertyOverride('Conditions', [{ HttpHeaderConfig: { Values } }]);
  };
  assert.throws(() => converted(withHeader, PROTECTED), /refer to a secret/);
});

test("the routes take the service's step, and every reference follows the new logical id", () => {
  const { id } = only(converted(blueGreen, OWNED), LISTENER);
  const template = converted(blueGreen, { ...PROTECTED, migration: 'adopt' });
  const adopted = only(template, OUR_LISTENER);
  assert.deepEqual(
    [adopted.id, adopted.DeletionPolicy, adopted.UpdateReplacePolicy, adopted.Properties.AdoptExisting],
    [`${id}Delta`, 'Retain', 'Retain', true],
  );
  assert.deepEqual(adopted.DependsOn, [`${id}RetainCheck`]);
  assert.deepEqual(template.Resources[`${id}Retained`]?.Properties.Value, { Ref: adopted.id });
  assert.ok(only(template, CUSTOM).DependsOn?.includes(adopted.id));
  assert.ok(JSON.stringify(only(template, 'AWS::CodeDeploy::DeploymentGroup')).includes(`{"Ref":"${adopted.id}"}`));
  assert.ok(!JSON.stringify(template).includes(`"${id}"`));
});

test("a migrated service's routes migrate later by themselves, and no step out of order deletes one", () => {
  const at = (options: SharedOptions) => converted(canary, { migration: 'own', ...options });
  const step = (listenerMigration: Migration) => at({ ...PROTECTED, listenerMigration });
  const pinned = converted((stack) => {
    const { service, listener, preview } = canary(stack);
    for (const it of [service, listener, preview]) it.overrideLogicalId(`${it.node.id}Delta`);
  }, PROTECTED);
  assert.deepEqual(pinned, step('own'));
  assert.deepEqual(at(PROTECTED), step('own'));

  const steps = Object.entries({
    native: at({}),
    ...Object.fromEntries((['retain', 'adopt', 'own', 'none'] as const).map((it) => [it, step(it)])),
  });
  // CloudFormation's two refusals: a logical id that changes type, and a reference to a parameter that is missing.
  const isRefused = (deployed: Synthesized, next: Synthesized) =>
    Object.entries(next.Resources).some(
      ([id, { Type }]) =>
        (deployed.Resources[id]?.Type ?? Type) !== Type ||
        (id.endsWith('RetainCheck') && !(id.replace('RetainCheck', 'Retained') in deployed.Resources)),
    );
  const accepted = steps.map(([from, deployed]) => {
    assert.deepEqual(only(deployed, CUSTOM), only(pinned, CUSTOM));
    const open = steps.filter(([to, next]) => to !== from && !isRefused(deployed, next));
    for (const [to, next] of open) {
      const deleted = Object.entries(deployed.Resources).filter(
        ([id, it]) => it.Type.includes('Listener') && it.DeletionPolicy !== 'Retain' && !(id in next.Resources),
      );
      assert.deepEqual(deleted, [], `${from} to ${to}`);
    }
    return `${from}: ${open.map(([to]) => to).join(' ')}`;
  });
  assert.deepEqual(accepted, [
    'native: retain',
    'retain: native adopt',
    'adopt: native retain own none',
    'own: ',
    'none: ',
  ]);
  assert.deepEqual([step('retain').Resources.Preview?.Type, ours(step('retain'))], [RULE, []]);
});

test("adopting stops until a listener's export is kept under its old name", () => {
  const adopt = (keep: boolean) => (stack: Stack) => {
    const { listener } = canary(stack);
    new CfnOutput(siblingOf(stack), 'Listener', { value: listener.ref });
    if (keep) stack.exportValue(listener.ref);
  };
  const options = { ...PROTECTED, listenerMigration: 'adopt' } as const;
  assert.throws(() => converted(adopt(false), options), /stack\.exportValue\(listener\.listenerArn\)/);
  const names = Object.values(converted(adopt(true), options).Outputs ?? {}).map((it) => it.Export?.Name);
  assert.ok(names.some((name) => /RefHttp[0-9A-F]{8}$/.test(name ?? '')));
});

test('the bundled handler gets what the installer grants for listeners, on that load balancer alone', () => {
  const installer = readFileSync(join(__dirname, '../../template.yaml'), 'utf8').match(
    /elasticloadbalancing:[A-Z]\w+/g,
  );
  const template = bundled(canary);
  const actions = actionsIn(template).filter((it) => /^(elasticloadbalancing|cognito-idp):/.test(it));
  assert.deepEqual(actions, [...new Set(installer)].sort());

  const name = [1, 2, 3].map((index) => `Fn::Select(${index},Fn::Split(/,{Balancer}))`).join('/');
  const arn = (resource: string) =>
    `arn:{AWS::Partition}:elasticloadbalancing:{AWS::Region}:{AWS::AccountId}:${resource}`;
  assert.deepEqual(granted(template, 'elasticloadbalancing:CreateListener'), [arn(`loadbalancer/${name}`)]);
  assert.deepEqual(granted(template, 'elasticloadbalancing:DeleteRule'), [
    arn(`listener/${name}/*`),
    arn(`listener-rule/${name}/*`),
  ]);
  const needed = Object.keys(policiesIn(template)).filter((id) => /Run|Listeners/.test(id));
  assert.equal(needed.length, 2);
  for (const type of [OUR_LISTENER, OUR_RULE]) {
    assert.deepEqual(
      needed.filter((id) => !only(template, type).DependsOn?.includes(id)),
      [],
    );
  }
  assert.deepEqual(granted(bundled(canary, { protectListeners: false }), 'elasticloadbalancing:DeleteRule'), []);
});

for (const migration of ['none', 'adopt', 'own'] as const) {
  test(`${migration}: the policies make no cycle with L2 constructs`, () => {
    const template = bundled(blueGreen, { migration });
    assert.deepEqual(only(template, OUR_LISTENER).Properties.ServiceToken, {
      'Fn::GetAtt': ['EcsDeltaHandler', 'Arn'],
    });
  });
}

test("a rule on somebody else's listener is granted that load balancer, and its user pool", () => {
  const template = bundled((stack) => {
    const service = fargate(stack);
    const blue = `${ELB}:targetgroup/blue/1`;
    cfnOf(service).loadBalancers = [{ targetGroupArn: blue }];
    cfnOf(service).addPropertyOverride('DeploymentConfiguration.Strategy', 'BLUE_GREEN');
    const authenticateCognitoConfig = { userPoolArn: 'arn:pool', userPoolClientId: 'web', userPoolDomain: 'shop' };
    const signIn = { type: 'authenticate-cognito', authenticateCognitoConfig };
    rule(stack, 'Rule', `${ELB}:listener/app/shared/1a/2b`, signIn, forwardTo(blue));
  });
  assert.match(granted(template, 'elasticloadbalancing:ModifyRule').join(), /:listener-rule\/app\/shared\/1a\/\*$/);
  assert.deepEqual(granted(template, 'cognito-idp:DescribeUserPoolClient'), ['arn:pool']);
});

test("routes in another stack are served by that stack's handler", () => {
  const build = (ownHandler: boolean) => {
    const stack = newStack();
    const edge = siblingOf(stack, 'Edge');
    canary(stack, network(edge));
    if (ownHandler) EcsDelta.configure(edge, { handler: EcsDeltaHandler.of(edge) });
    addAspect(stack, { handler: EcsDeltaHandler.of(stack), ...PROTECTED });
    return synth(edge);
  };
  assert.throws(() => build(false), /Edge\/Http: its handler belongs to Shop/);
  assert.deepEqual(ours(build(true)), ['Http', 'Preview']);
});
