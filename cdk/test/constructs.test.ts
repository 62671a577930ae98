import { Aspects, CfnOutput, CfnResource, Fn, NestedStack, type Stack, Tags } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import * as patterns from 'aws-cdk-lib/aws-ecs-patterns';
import { CfnInclude } from 'aws-cdk-lib/cloudformation-include';
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { EcsDelta } from '../src';
import { addAspect, blueGreen, cfnOf, converted, CUSTOM, DEFAULT_TOKEN, fargate, FORMS, l1 } from './fixtures';
import { NATIVE, native, newCluster, newStack, only, retyped, scratchFolder, siblingOf, synth } from './fixtures';

const image = ecs.ContainerImage.fromRegistry('nginx:1.28');

const BUILDS: Record<string, (stack: Stack) => unknown> = {
  'a CfnService': (stack) => l1(stack, { enableEcsManagedTags: true, placementStrategies: [{ type: 'random' }] }),
  'a plain CfnResource': (stack) => new CfnResource(stack, 'Web', { type: NATIVE, properties: { DesiredCount: 2 } }),
  'an included template': (stack) => {
    const templateFile = join(scratchFolder(), 'template.json');
    writeFileSync(templateFile, JSON.stringify({ Resources: { Web: { Type: NATIVE, Properties: { Cluster: 'a' } } } }));
    return new CfnInclude(stack, 'Included', { templateFile });
  },
  'a tagged, autoscaled FargateService on Spot': (stack) => {
    const service = fargate(stack, {
      circuitBreaker: { rollback: true },
      capacityProviderStrategies: [{ capacityProvider: 'FARGATE_SPOT', weight: 1 }],
      enableExecuteCommand: true,
    });
    service.autoScaleTaskCount({ maxCapacity: 9 }).scaleOnCpuUtilization('Cpu', { targetUtilizationPercent: 50 });
    service.metricCpuUtilization().createAlarm(stack, 'Hot', { threshold: 90, evaluationPeriods: 1 });
    Tags.of(stack).add('team', 'shop');
    new CfnOutput(stack, 'Arn', { value: service.serviceArn });
  },
  'an Ec2Service': (stack) => {
    const cluster = newCluster(stack);
    cluster.addCapacity('Hosts', { instanceType: new ec2.InstanceType('t3.small') });
    const taskDefinition = new ecs.Ec2TaskDefinition(stack, 'Task');
    taskDefinition.addContainer('web', { image, memoryLimitMiB: 256 });
    new ecs.Ec2Service(stack, 'Web', { cluster, taskDefinition }).addPlacementStrategies(
      ecs.PlacementStrategy.packedByCpu(),
    );
  },
  'an ApplicationLoadBalancedFargateService': (stack) =>
    new patterns.ApplicationLoadBalancedFargateService(stack, 'Web', { taskImageOptions: { image } }),
  'a QueueProcessingFargateService': (stack) => new patterns.QueueProcessingFargateService(stack, 'Web', { image }),
  'a service with overrides': (stack) => {
    const service = cfnOf(fargate(stack));
    service.addPropertyOverride('DeploymentConfiguration.MaximumPercent', 150);
    service.addPropertyOverride('PlatformVersion', Fn.importValue('platform'));
    service.addPropertyDeletionOverride('LaunchType');
    service.overrideLogicalId('Mine');
  },
};

for (const [name, build] of Object.entries(BUILDS)) {
  test(`${name} changes type in both forms, and nothing else changes`, () => {
    const before = native(build);
    for (const { form, type, extra } of FORMS) {
      assert.deepEqual(converted(build, { form }), retyped(before, type, extra));
    }
  });
}

test('with no options the form is custom, and properties have their CloudFormation names', () => {
  const template = converted((stack) =>
    l1(stack, { enableEcsManagedTags: true, loadBalancers: [{ containerPort: 80 }] }),
  );
  assert.deepEqual(only(template, CUSTOM).Properties, {
    ServiceToken: DEFAULT_TOKEN,
    Cluster: 'shop',
    TaskDefinition: 'web:1',
    EnableECSManagedTags: true,
    LoadBalancers: [{ ContainerPort: 80 }],
  });
});

for (const { form, type, extra } of FORMS) {
  test(`${form}: a stack-owned CODE_DEPLOY service refers to its revision, with no cycle through its group`, () => {
    const before = native(blueGreen);
    assert.equal(typeof only(before, NATIVE).Properties.TaskDefinition, 'string');
    const TaskDefinition = { Ref: only(before, 'AWS::ECS::TaskDefinition').id };
    const after = converted(blueGreen, { form, taskDefinitionOwner: 'stack' });
    assert.deepEqual(after, retyped(before, type, { ...extra, TaskDefinition }));
  });

  test(`${form}: a pipeline-owned CODE_DEPLOY service keeps its family and is externally managed`, () => {
    const after = converted(blueGreen, { form, taskDefinitionOwner: 'pipeline' });
    assert.deepEqual(after, retyped(native(blueGreen), type, { ...extra, ExternallyManaged: ['TaskDefinition'] }));
  });
}

test("both forms synthesize under the feature flags of a new app, the CDK's strict validation included", (t) => {
  process.env.CDK_VALIDATION = 'true';
  t.after(() => (process.env.CDK_VALIDATION = 'false'));
  const flagsFile = join(require.resolve('aws-cdk-lib'), '../recommended-feature-flags.json');
  const flags = JSON.parse(readFileSync(flagsFile, 'utf8')) as object;
  for (const { form, type } of FORMS) {
    const stack = newStack({ ...flags, '@aws-cdk/core:validateAgainstDefaultRules': true });
    const { service } = blueGreen(stack, { serviceName: 'web' });
    new CfnOutput(stack, 'Name', { value: service.serviceName });
    addAspect(stack, { form, taskDefinitionOwner: 'stack', migration: 'adopt', rollout: { onBusy: 'FAIL' } });
    const template = synth(stack);
    assert.deepEqual(template.Outputs?.Name?.Value, { 'Fn::GetAtt': [only(template, type).id, 'Name'] });
  }
});

test('a pattern under CodeDeploy gets its revision back too', () => {
  const template = converted(
    (stack) =>
      new patterns.ApplicationLoadBalancedFargateService(stack, 'Web', {
        taskImageOptions: { image },
        deploymentController: { type: ecs.DeploymentControllerType.CODE_DEPLOY },
      }),
    { taskDefinitionOwner: 'stack' },
  );
  const Ref = only(template, 'AWS::ECS::TaskDefinition').id;
  assert.deepEqual(only(template, CUSTOM).Properties.TaskDefinition, { Ref });
});

test('tags and changes from aspects that run later still arrive', () => {
  const stack = newStack();
  addAspect(stack);
  const service = fargate(stack);
  Tags.of(service).add('late', '007', { priority: 200 });
  const lateChange = {
    visit: () => {
      cfnOf(service).desiredCount = 7;
    },
  };
  Aspects.of(service).add(lateChange, { priority: 900 });
  const { Properties } = only(synth(stack), CUSTOM);
  assert.deepEqual(Properties.Tags, [{ Key: 'late', Value: '007' }]);
  assert.equal(Properties.DesiredCount, 7);
});

test('a service in a nested stack is converted, and its parent can refer to it', () => {
  const parent = newStack();
  const nested = new NestedStack(parent, 'Nested');
  const service = fargate(nested, { cluster: newCluster(parent) });
  new CfnOutput(parent, 'Name', { value: service.serviceName });
  addAspect(parent);

  const template = synth(nested);
  const { id, Properties } = only(template, CUSTOM);
  assert.deepEqual(Properties.ServiceToken, DEFAULT_TOKEN);
  assert.deepEqual(Object.values(template.Outputs ?? {}), [{ Value: { 'Fn::GetAtt': [id, 'Name'] } }]);
});

test('references cross stacks in both directions, from options too', () => {
  const platform = newStack();
  const app = platform.node.root;
  const web = siblingOf(platform, 'Web');
  const monitor = siblingOf(platform);
  const handler = new CfnResource(platform, 'Handler', { type: 'Custom::Handler', properties: { ServiceToken: 'x' } });
  const service = fargate(web, { cluster: newCluster(platform) });
  new CfnOutput(monitor, 'Name', { value: service.serviceName });
  addAspect(app, { serviceToken: handler.ref });

  const exportOf = (stack: Stack, value: unknown) => ({
    'Fn::ImportValue': Object.values(synth(stack).Outputs ?? {}).find(
      (output) => JSON.stringify(output.Value) === JSON.stringify(value),
    )?.Export?.Name,
  });
  const { id, Properties } = only(synth(web), CUSTOM);
  assert.deepEqual(Properties.ServiceToken, exportOf(platform, { Ref: 'Handler' }));
  assert.deepEqual(Properties.Cluster, exportOf(platform, { Ref: only(synth(platform), 'AWS::ECS::Cluster').id }));
  assert.deepEqual(synth(monitor).Outputs?.Name?.Value, exportOf(web, { 'Fn::GetAtt': [id, 'Name'] }));
});

test('applying the aspect twice is the same as once, even while migrating', () => {
  const options = () =>
    ({ taskDefinitionOwner: 'stack', migration: 'adopt', serviceToken: Fn.importValue('t') }) as const;
  const build = (stack: Stack) => blueGreen(stack, { serviceName: 'web' });
  const stack = newStack();
  build(stack);
  addAspect(stack.node.root, options());
  addAspect(stack, { ...options(), form: 'custom' });
  assert.deepEqual(synth(stack), converted(build, options()));
});

test('an excluded service is left alone, whatever the aspect would demand of it', () => {
  const template = converted(
    (stack) => {
      EcsDelta.configure(blueGreen(stack).service, { exclude: true });
    },
    { migration: 'adopt' },
  );
  assert.deepEqual(template, native(blueGreen));
});
