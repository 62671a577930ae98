import { Aspects, CfnCondition, CfnParameter, Fn, NestedStack, type Stack, Tags } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import * as codedeploy from 'aws-cdk-lib/aws-codedeploy';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import * as patterns from 'aws-cdk-lib/aws-ecs-patterns';
import * as iam from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { EcsDelta, EcsDeltaHandler, type SharedOptions } from '../src';
import { ROLE_PATHS } from '../src/handler/needs';
import './empty-handler';
import { addAspect, blueGreen, CUSTOM, fargate, l1, newCluster, newStack, only } from './fixtures';
import { siblingOf, synth, type Synthesized } from './fixtures';
import { actionsIn, granted, policiesIn } from './policies';

const CODE_DEPLOY = { deploymentController: { type: 'CODE_DEPLOY' } };
const SHARED = { taskDefinitionOwner: 'shared', keepLiveImages: [{ containerName: 'web' }] } as const;
const SCHEMA = JSON.parse(fs.readFileSync(join(__dirname, '../../schema/delta-ecs-service.json'), 'utf8')) as {
  handlers: Record<string, { permissions: string[] }>;
  definitions: Record<string, object>;
};

function bundledIn(stack: Stack, options: SharedOptions = {}): Stack {
  addAspect(stack, { handler: EcsDeltaHandler.of(stack), taskDefinitionOwner: 'stack', ...options });
  return stack;
}

function bundled(build: (stack: Stack) => unknown, options?: SharedOptions): Synthesized {
  const stack = newStack();
  build(stack);
  return synth(bundledIn(stack, options));
}

const ecsArn = (resource: string) => `arn:{AWS::Partition}:ecs:{AWS::Region}:{AWS::AccountId}:${resource}`;
const groupsOf = (application: string) =>
  `arn:{AWS::Partition}:codedeploy:{AWS::Region}:{AWS::AccountId}:deploymentgroup:${application}/*`;
const warningsIn = (stack: Stack) =>
  Annotations.fromStack(stack)
    .findWarning('*', Match.stringLikeRegexp('EcsDelta'))
    .map((it) => it.entry.data);

test('a stack has one function, under a fixed logical id, and its services use it', () => {
  const template = bundled((stack) => {
    assert.equal(EcsDeltaHandler.of(l1(stack)), EcsDeltaHandler.of(l1(new Construct(stack, 'Team'))));
  });
  const { id, Properties } = only(template, 'AWS::Lambda::Function');
  assert.equal(id, 'EcsDeltaHandler');
  assert.deepEqual(
    [Properties.Runtime, Properties.Timeout, Properties.FunctionName],
    ['provided.al2023', 900, undefined],
  );
  const services = Object.values(template.Resources).filter((it) => it.Type === CUSTOM);
  assert.deepEqual(
    services.map((it) => it.Properties.ServiceToken),
    [1, 2].map(() => ({ 'Fn::GetAtt': [id, 'Arn'] })),
  );
});

test('the role has the actions that the schema lists for create, update and delete, and no more', () => {
  const needed = ['create', 'update', 'delete'].flatMap((name) => SCHEMA.handlers[name]?.permissions ?? []);
  const customOnly = ['lambda:InvokeFunction', 'logs:CreateLogStream', 'logs:PutLogEvents'];
  const template = bundled(blueGreen, { ...SHARED, allowDeregisterTaskDefinition: true });
  assert.deepEqual(actionsIn(template), [...new Set([...needed, ...customOnly])].sort());
});

test('a rolling service with no roles gets no right to CodeDeploy, roles or task definitions', () => {
  const actions = actionsIn(bundled(l1, { rollout: { reviveTaskDefinition: false } }));
  assert.deepEqual(
    actions.filter((action) => /^(codedeploy:|iam:|ecs:(Register|Deregister|List)TaskDefinition)/.test(action)),
    [],
  );
});

for (const taskDefinitionOwner of ['stack', 'pipeline'] as const) {
  test(`${taskDefinitionOwner}: only the service's cluster, roles, application and family are granted`, () => {
    const template = bundled(
      (stack) => {
        blueGreen(stack).service.taskDefinition.obtainExecutionRole();
        EcsDelta.configure(fargate(stack, {}, 'Other'), { exclude: true });
        new codedeploy.EcsApplication(stack, 'Unrelated');
      },
      { taskDefinitionOwner, rollout: { reviveTaskDefinition: true } },
    );
    assert.deepEqual(granted(template, 'ecs:UpdateService'), [ecsArn('service/{WebCluster}/*')]);
    assert.deepEqual(granted(template, 'iam:PassRole'), ['{WebTaskTaskRole.Arn}', '{WebTaskExecutionRole.Arn}']);
    assert.deepEqual(granted(template, 'codedeploy:CreateDeployment'), [groupsOf('{GroupApplication}')]);
    assert.deepEqual(granted(template, 'ecs:RegisterTaskDefinition'), [
      ecsArn('task-definition/ShopWebTask2940105C:*'),
    ]);
    assert.deepEqual(granted(template, 'lambda:InvokeFunction'), ['{EcsDeltaHandler.Arn}']);
  });
}

test("shared: the handler may register in the service's family, with its roles, and may not deregister", () => {
  const template = bundled((stack) => {
    const service = fargate(stack);
    service.taskDefinition.obtainExecutionRole();
    EcsDelta.configure(service, SHARED);
    l1(stack, {}, 'Unshared');
  });
  const family = ecsArn('task-definition/ShopWebTask2940105C:*');
  assert.deepEqual(granted(template, 'ecs:RegisterTaskDefinition'), [family]);
  assert.ok(granted(template, 'ecs:TagResource').includes(family));
  assert.deepEqual(granted(template, 'ecs:ListTaskDefinitions'), ['*']);
  assert.deepEqual(granted(template, 'iam:PassRole'), ['{WebTaskTaskRole.Arn}', '{WebTaskExecutionRole.Arn}']);
  assert.deepEqual(granted(template, 'ecs:DeregisterTaskDefinition'), []);
});

test('deregistering is granted once, on request, and only where a service is shared', () => {
  const two = (stack: Stack) => [l1(stack), l1(stack, {}, 'Api')];
  const deregisters = (options: SharedOptions) => granted(bundled(two, options), 'ecs:DeregisterTaskDefinition');
  assert.deepEqual(deregisters({ ...SHARED, allowDeregisterTaskDefinition: true }), ['*']);
  assert.deepEqual(deregisters({ allowDeregisterTaskDefinition: true, rollout: { reviveTaskDefinition: true } }), []);
});

test('a service depends on every policy that it needs, so each outlives it', () => {
  const template = bundled(blueGreen, { ...SHARED, allowDeregisterTaskDefinition: true });
  const policies = Object.keys(policiesIn(template));
  assert.equal(policies.length, 7);
  const missing = [...policies, only(template, 'AWS::Lambda::EventInvokeConfig').id].filter(
    (id) => !only(template, CUSTOM).DependsOn?.includes(id),
  );
  assert.deepEqual(missing, []);
});

test("taking a service away edits no policy, so its cluster's is there until it has been deleted", () => {
  const web = (stack: Stack) => [fargate(stack), l1(stack, {}, 'Worker')];
  const both = policiesIn(bundled((stack) => [web(stack), fargate(stack, {}, 'Api'), l1(stack, {}, 'Cron')]));
  const fewer = policiesIn(bundled(web));
  assert.equal(Object.keys(both).length - Object.keys(fewer).length, 3);
  assert.deepEqual({ ...both, ...fewer }, both);
});

test('a service that depends on another makes no cycle through the policies', () => {
  const template = bundled((stack) => {
    const props = { cluster: newCluster(stack), image: ecs.ContainerImage.fromRegistry('nginx:1.28') };
    const first = new patterns.QueueProcessingFargateService(stack, 'First', props);
    new patterns.QueueProcessingFargateService(stack, 'Second', props).node.addDependency(first);
  });
  assert.equal(granted(template, 'ecs:UpdateService').length, 1);
  assert.equal(granted(template, 'iam:PassRole').length, 4);
});

const CLUSTERS: [string, (stack: Stack) => string | undefined, string][] = [
  ['absent', () => undefined, 'default'],
  ['an ARN', () => 'arn:aws:ecs:us-east-1:123456789012:cluster/shop', 'shop'],
  [
    'a name or an ARN',
    () => Fn.importValue('it'),
    'Fn::Select(1,Fn::Split(/,Fn::ImportValue(it)/Fn::ImportValue(it)))',
  ],
];

for (const [name, cluster, expected] of CLUSTERS) {
  test(`a cluster that is ${name} is granted by its name`, () => {
    const template = bundled((stack) => l1(stack, { cluster: cluster(stack) }));
    assert.deepEqual(granted(template, 'ecs:DeleteService'), [ecsArn(`service/${expected}/*`)]);
  });
}

test('clusters and a task definition of other stacks are imported, though their logical ids are alike', () => {
  const east = newStack();
  const stack = siblingOf(east, 'Web');
  const taskDefinition = new ecs.FargateTaskDefinition(east, 'Task');
  taskDefinition.addContainer('web', { image: ecs.ContainerImage.fromRegistry('nginx:1.28') });
  fargate(stack, { cluster: newCluster(east), taskDefinition }, 'A');
  fargate(stack, { cluster: newCluster(siblingOf(east, 'West')), taskDefinition }, 'B');
  const template = synth(bundledIn(stack));
  const exporters = (action: string) => granted(template, action).map((it) => /ImportValue\((\w+):/.exec(it)?.[1]);
  assert.deepEqual(exporters('ecs:UpdateService'), ['Shop', 'West']);
  assert.deepEqual(exporters('iam:PassRole'), ['Shop', 'Shop']);
});

test("every role in the schema is looked for in a service's properties", () => {
  const pathsTo = (shape: object, path: string[]): string[] => {
    const { $ref, items, properties } = shape as { $ref?: string; items?: object; properties?: Record<string, object> };
    const inner = items ?? SCHEMA.definitions[$ref?.split('/').pop() ?? ''];
    if (inner) return pathsTo(inner, path);
    if (/Role(Arn)?$/.test(path.at(-1) ?? '')) return [path.join('.')];
    return Object.entries(properties ?? {}).flatMap(([name, member]) => pathsTo(member, [...path, name]));
  };
  assert.deepEqual(pathsTo(SCHEMA, []).sort(), ROLE_PATHS);
});

test('roles are found by name, by reference, in overrides and after later aspects', () => {
  const stack = newStack();
  const role = (id: string) => new iam.Role(stack, id, { assumedBy: new iam.ServicePrincipal('ecs.amazonaws.com') });
  new ecs.CfnTaskDefinition(stack, 'Task', { family: 'web', taskRoleArn: role('Named').roleName });
  const service = l1(stack, { role: '/team/balancer' });
  service.addPropertyOverride('DeploymentConfiguration.LifecycleHooks', [{ RoleArn: 'arn:hook' }]);
  const roleArn = role('Late').roleArn;
  const visit = () => (service.volumeConfigurations = [{ name: 'data', managedEbsVolume: { roleArn } }]);
  Aspects.of(bundledIn(stack)).add({ visit }, { priority: 900 });
  assert.deepEqual(granted(synth(stack), 'iam:PassRole'), [
    '{Named.Arn}',
    'arn:hook',
    'arn:{AWS::Partition}:iam::{AWS::AccountId}:role/team/balancer',
    '{Late.Arn}',
  ]);
});

test('what the app does not hold is warned of, and each remedy grants it', () => {
  const unknown = newStack();
  l1(unknown, CODE_DEPLOY);
  assert.match(JSON.stringify(warningsIn(bundledIn(unknown))), /may not pass its roles.*may not release to it/);

  const stack = newStack();
  l1(stack, CODE_DEPLOY);
  iam.Role.fromRoleArn(stack, 'Task', 'arn:aws:iam::123456789012:role/web').grantPassRole(
    EcsDeltaHandler.of(stack).role,
  );
  const template = synth(bundledIn(stack, { codeDeploy: { applicationName: 'shop', deploymentGroupName: 'web' } }));
  assert.deepEqual(warningsIn(stack), []);
  assert.deepEqual(granted(template, 'iam:PassRole'), ['arn:aws:iam::123456789012:role/web']);
  assert.deepEqual(granted(template, 'codedeploy:CreateDeployment'), [groupsOf('shop')]);
});

function addGroup(stack: Stack, serviceName: string, applicationName: string): void {
  const ecsServices = [{ clusterName: 'shop', serviceName }];
  new codedeploy.CfnDeploymentGroup(stack, 'Group', { applicationName, ecsServices, serviceRoleArn: 'arn:role' });
}

test('a group is found by a literal service name, and in another stack', () => {
  const stack = newStack();
  const service = l1(stack, { ...CODE_DEPLOY, serviceName: 'web' });
  addGroup(stack, 'web', 'near');
  addGroup(siblingOf(stack), service.attrName, 'far');
  assert.deepEqual(granted(synth(bundledIn(stack)), 'codedeploy:CreateDeployment'), ['near', 'far'].map(groupsOf));
});

test("a conditional service's policies have its condition", () => {
  const template = bundled((stack) => {
    const expression = Fn.conditionEquals(new CfnParameter(stack, 'Stage').value, 'prod');
    l1(stack).cfnOptions.condition = new CfnCondition(stack, 'InProd', { expression });
  });
  const conditions = Object.values(policiesIn(template)).map((it) => it.Condition);
  assert.deepEqual(conditions, [undefined, 'InProd', 'InProd']);
});

test("the stack's permissions boundary and tags reach the handler", () => {
  const stack = newStack({ '@aws-cdk/core:permissionsBoundary': { name: 'company' } });
  Tags.of(stack).add('team', 'shop');
  l1(stack);
  const { Properties } = only(synth(bundledIn(stack)), 'AWS::IAM::Role');
  assert.match(JSON.stringify(Properties.PermissionsBoundary), /:policy\/company/);
  assert.deepEqual(Properties.Tags, [{ Key: 'team', Value: 'shop' }]);
});

test('a nested stack takes a handler of its own, and one service can keep an installed one', () => {
  const parent = newStack();
  const nested = new NestedStack(parent, 'Nested');
  fargate(nested, { cluster: newCluster(parent) });
  EcsDelta.configure(nested, { handler: EcsDeltaHandler.of(nested) });
  EcsDelta.configure(l1(parent), { serviceToken: 'arn:installed' });
  bundledIn(bundledIn(parent));

  assert.equal(only(synth(parent), CUSTOM).Properties.ServiceToken, 'arn:installed');
  assert.deepEqual(actionsIn(synth(parent)), []);
  assert.match(granted(synth(nested), 'ecs:UpdateService').join(), /service\/\{referencetoShopCluster\w+Ref\}/);
});

const REFUSED: [string, (stack: Stack) => unknown, SharedOptions, RegExp][] = [
  ['a token as well', l1, { serviceToken: 'arn' }, /give handler or serviceToken, not both/],
  ['the registry form', l1, { form: 'registry' }, /handler is only for form: 'custom'/],
  [
    "another stack's service",
    (stack) => l1(new NestedStack(stack, 'In')),
    {},
    /Shop\/In\/Web: its handler belongs to Shop/,
  ],
  ['a construct with its id', (stack) => new Construct(stack, 'EcsDeltaHandler'), {}, /needs the id EcsDeltaHandler/],
  [
    'an application in a later stack',
    (stack) => {
      const later = siblingOf(stack);
      addGroup(later, l1(stack, CODE_DEPLOY).attrName, new codedeploy.CfnApplication(later, 'Application').ref);
    },
    {},
    /its CodeDeploy application is in Monitor/,
  ],
];

for (const [name, build, options, message] of REFUSED) {
  test(`a bundled handler is refused with ${name}`, () => {
    assert.throws(() => bundled(build, options), message);
  });
}

test('anything else is refused as a handler', () => {
  const handler = newStack() as unknown as EcsDeltaHandler;
  assert.throws(
    () => new EcsDelta({ handler }),
    /handler must be EcsDeltaHandler.of\(stack\), not the construct Shop$/,
  );
});

test('a copy of the library without the zip says where to get one', (t) => {
  const stack = newStack();
  t.mock.method(fs, 'existsSync', () => false);
  assert.throws(() => EcsDeltaHandler.of(stack), /has no handler .* `make release`/);
});
