import { CfnParameter, Fn, Lazy, type Stack, Token } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { EcsDelta, type ServiceOptions, type SharedOptions } from '../src';
import { addAspect, blueGreen, cfnOf, converted, CUSTOM, FORMS, l1, newStack, only, synth } from './fixtures';

const CODE_DEPLOY = { deploymentController: { type: 'CODE_DEPLOY' } };

for (const { form, type, extra } of FORMS) {
  test(`${form}: every option comes out under its CloudFormation name`, () => {
    const template = converted((stack) => l1(stack, CODE_DEPLOY), {
      form,
      taskDefinitionOwner: 'pipeline',
      codeDeploy: {
        applicationName: 'shop',
        deploymentGroupName: 'web',
        deploymentConfigName: 'canary',
        hooks: { beforeAllowTraffic: 'smoke', afterAllowTestTraffic: 'probe' },
        completeOn: 'TRAFFIC_SHIFTED',
      },
      rollout: {
        timeoutMinutes: 30,
        maxFailedTasks: 0,
        completeOn: 'TRAFFIC_SHIFTED',
        preflight: false,
        onBusy: 'FAIL',
        reviveTaskDefinition: false,
      },
      externallyManaged: ['DesiredCount', 'TaskDefinition'],
    });
    assert.deepEqual(only(template, type).Properties, {
      ...extra,
      Cluster: 'shop',
      TaskDefinition: 'web:1',
      DeploymentController: { Type: 'CODE_DEPLOY' },
      CodeDeploy: {
        ApplicationName: 'shop',
        DeploymentGroupName: 'web',
        DeploymentConfigName: 'canary',
        Hooks: { BeforeAllowTraffic: 'smoke', AfterAllowTestTraffic: 'probe' },
        CompleteOn: 'TRAFFIC_SHIFTED',
      },
      Rollout: {
        TimeoutMinutes: 30,
        MaxFailedTasks: 0,
        CompleteOn: 'TRAFFIC_SHIFTED',
        Preflight: false,
        OnBusy: 'FAIL',
        ReviveTaskDefinition: false,
      },
      ExternallyManaged: ['DesiredCount', 'TaskDefinition'],
    });
  });
}

for (const options of [
  { taskDefinitionOwner: 'stack' },
  { taskDefinitionOwner: 'shared', keepLiveImages: [{ containerName: 'web' }] },
] as const) {
  test(`${options.taskDefinitionOwner}: a service that an override moves off CodeDeploy keeps its revision`, () => {
    const template = converted((stack) => {
      cfnOf(blueGreen(stack).service).addPropertyOverride('DeploymentController.Type', 'ECS');
    }, options);
    const revision = { Ref: only(template, 'AWS::ECS::TaskDefinition').id };
    assert.deepEqual(only(template, CUSTOM).Properties.TaskDefinition, revision);
  });
}

test("the nearest scope wins key by key, and other services keep the aspect's options", () => {
  const { Resources } = converted(
    (stack) => {
      const team = new Construct(stack, 'Team');
      const service = l1(team);
      service.overrideLogicalId('Special');
      EcsDelta.configure(team, { rollout: { maxFailedTasks: 2, onBusy: 'FAIL' } });
      EcsDelta.configure(service, { rollout: { maxFailedTasks: 3, onBusy: undefined } });
      EcsDelta.configure(service, { externallyManaged: [] });
      l1(stack, {}, 'Plain');
    },
    { rollout: { timeoutMinutes: 20, maxFailedTasks: 1 }, externallyManaged: ['DesiredCount'] },
  );
  const [special, plain] = [Resources.Special?.Properties, Resources.Plain?.Properties];
  assert.ok(special && plain);
  assert.deepEqual(special.Rollout, { TimeoutMinutes: 20, MaxFailedTasks: 3, OnBusy: 'FAIL' });
  assert.equal(special.ExternallyManaged, undefined);
  assert.deepEqual(plain.Rollout, { TimeoutMinutes: 20, MaxFailedTasks: 1 });
  assert.deepEqual(plain.ExternallyManaged, ['DesiredCount']);
});

test('stack-wide CodeDeploy options skip rolling services, and empty options write nothing', () => {
  const { Resources } = converted(
    (stack) => {
      l1(stack, CODE_DEPLOY, 'BlueGreen');
      l1(stack, {}, 'Rolling');
      l1(stack, { deploymentController: { type: new CfnParameter(stack, 'Kind').valueAsString } }, 'Either');
    },
    { form: 'registry', taskDefinitionOwner: 'stack', codeDeploy: { completeOn: 'SUCCEEDED', hooks: {} }, rollout: {} },
  );
  assert.deepEqual(Resources.BlueGreen?.Properties.CodeDeploy, { CompleteOn: 'SUCCEEDED' });
  assert.deepEqual(Resources.Either?.Properties.CodeDeploy, { CompleteOn: 'SUCCEEDED' });
  assert.deepEqual(Resources.Rolling?.Properties, { Cluster: 'shop', TaskDefinition: 'web:1' });
});

test('rollout.completeOn reaches services under either controller', () => {
  const { Resources } = converted(
    (stack) => {
      l1(stack, CODE_DEPLOY, 'BlueGreen');
      l1(stack, {}, 'Rolling');
    },
    { taskDefinitionOwner: 'stack', rollout: { completeOn: 'TRAFFIC_SHIFTED' } },
  );
  assert.deepEqual(Resources.BlueGreen?.Properties.Rollout, { CompleteOn: 'TRAFFIC_SHIFTED' });
  assert.deepEqual(Resources.Rolling?.Properties.Rollout, { CompleteOn: 'TRAFFIC_SHIFTED' });
});

test('tokens pass through options', () => {
  const stack = newStack();
  l1(stack, CODE_DEPLOY);
  addAspect(stack, {
    serviceToken: new CfnParameter(stack, 'Handler').valueAsString,
    taskDefinitionOwner: 'stack',
    codeDeploy: { hooks: { beforeInstall: Fn.importValue('hook') } },
    rollout: {
      timeoutMinutes: new CfnParameter(stack, 'Minutes', { type: 'Number' }).valueAsNumber,
      maxFailedTasks: Lazy.number({ produce: () => 4 }),
      preflight: Token.asAny(new CfnParameter(stack, 'Check').value),
      reviveTaskDefinition: Token.asAny(new CfnParameter(stack, 'Revive').value),
    },
  });
  const { Properties } = only(synth(stack), CUSTOM);
  assert.deepEqual(Properties.ServiceToken, { Ref: 'Handler' });
  assert.deepEqual(Properties.CodeDeploy, { Hooks: { BeforeInstall: { 'Fn::ImportValue': 'hook' } } });
  assert.deepEqual(Properties.Rollout, {
    TimeoutMinutes: { Ref: 'Minutes' },
    MaxFailedTasks: 4,
    Preflight: { Ref: 'Check' },
    ReviveTaskDefinition: { Ref: 'Revive' },
  });
});

test("the user's overrides win, but cannot drop the pipeline's claim on the task definition", () => {
  const template = converted(
    (stack) => {
      const service = l1(stack);
      service.addPropertyOverride('Rollout.TimeoutMinutes', 5);
      service.addPropertyOverride('ServiceToken', { Ref: 'AWS::StackId' });
      service.addPropertyOverride('ExternallyManaged', ['DesiredCount']);
    },
    { taskDefinitionOwner: 'pipeline', rollout: { timeoutMinutes: 20, onBusy: 'FAIL' } },
  );
  const { Properties } = only(template, CUSTOM);
  assert.deepEqual(Properties.Rollout, { TimeoutMinutes: 5, OnBusy: 'FAIL' });
  assert.deepEqual(Properties.ServiceToken, { Ref: 'AWS::StackId' });
  assert.deepEqual(Properties.ExternallyManaged, ['DesiredCount', 'TaskDefinition']);
});

test('a revision that the user pinned is not swapped for the latest', () => {
  const template = converted(
    (stack) => {
      cfnOf(blueGreen(stack).service).taskDefinition = 'web:41';
    },
    { taskDefinitionOwner: 'stack' },
  );
  assert.equal(only(template, CUSTOM).Properties.TaskDefinition, 'web:41');
});

const MALFORMED: [unknown, RegExp][] = [
  [null, /the options must be a plain object, not null/],
  [{ form: 'native' }, /form must be 'custom' or 'registry', not 'native'/],
  [{ form: Fn.importValue('form') }, /form must be known at synthesis/],
  [{ serviceToken: '' }, /serviceToken must be a non-empty string/],
  [{ taskDefinitionOwner: 'me' }, /taskDefinitionOwner must be 'stack' or 'pipeline' or 'shared', not 'me'/],
  [{ keepLiveImages: ['app'] }, /keepLiveImages\[0\] must be a plain object, not 'app'/],
  [{ keepLiveImages: [{ name: 'app' }] }, /\[0\].name is not an option.*\[0\].containerName is required/],
  [{ keepLiveImages: [{ containerName: 'app', environment: { A: '1' } }] }, /\[0\].environment must be a list/],
  [{ keepLiveImages: Token.asAny(Fn.importValue('list')) }, /keepLiveImages must be known at synthesis/],
  [{ allowDeregisterTaskDefinition: Fn.importValue('it') }, /allowDeregisterTaskDefinition must be known at synthesis/],
  [{ migration: 'done' }, /migration must be 'none' or 'retain' or 'adopt' or 'own'/],
  [{ Rollout: {} }, /Rollout is not an option here; the options are .*rollout/],
  [{ constructor: 1 }, /constructor is not an option/],
  [{ rollout: 30 }, /rollout must be a plain object, not 30/],
  [{ rollout: { timeoutMinutes: 0 } }, /rollout.timeoutMinutes must be a whole number from 1 to 2160, not 0/],
  [{ rollout: { timeoutMinutes: 2161 } }, /from 1 to 2160, not 2161/],
  [{ rollout: { timeoutMinutes: '30' } }, /whole number from 1 to 2160, not '30'/],
  [{ rollout: { maxFailedTasks: 1.5, onBusy: null } }, /of 0 or more, not 1.5; rollout.onBusy must be .* not null/],
  [{ rollout: { reviveTaskDefinition: 'yes' } }, /must be true or false, not 'yes'/],
  [{ rollout: { preflight: 'false' } }, /rollout.preflight must be true or false, not 'false'/],
  [{ rollout: { completeOn: 'BAKED' } }, /rollout.completeOn must be 'SUCCEEDED' or 'TRAFFIC_SHIFTED', not 'BAKED'/],
  [{ codeDeploy: { hooks: { beforeTraffic: 'f' } } }, /codeDeploy.hooks.beforeTraffic is not an option/],
  [{ codeDeploy: { applicationName: 'a'.repeat(101) } }, /applicationName must be at most 100 characters/],
  [{ externallyManaged: 'DesiredCount' }, /externallyManaged must be a list/],
  [{ externallyManaged: ['Tags'] }, /externallyManaged\[0\] must be 'DesiredCount' or 'TaskDefinition', not 'Tags'/],
  [{ externallyManaged: Fn.split(',', Fn.importValue('list')) }, /externallyManaged must be known at synthesis/],
];

for (const [options, message] of MALFORMED) {
  test(`malformed options are refused at once: ${message.source}`, () => {
    assert.throws(() => new EcsDelta(options as SharedOptions), message);
    assert.throws(() => {
      EcsDelta.configure(l1(newStack()), options as ServiceOptions);
    }, message);
  });
}

test('options for one service are refused on the aspect', () => {
  const options: ServiceOptions = { existingServiceName: 'web' };
  assert.throws(() => new EcsDelta(options), /existingServiceName is not an option here/);
});

const configured = (options: ServiceOptions) => (stack: Stack) => {
  EcsDelta.configure(l1(stack), options);
};
const overridden = (path: string, value: unknown) => (stack: Stack) => {
  l1(stack).addOverride(path, value);
};

const CONTRADICTORY: [string, (stack: Stack) => unknown, SharedOptions, RegExp][] = [
  ['CODE_DEPLOY with no owner', blueGreen, {}, /Shop\/Web\/Service: a CODE_DEPLOY service needs taskDefinitionOwner/],
  [
    'CODE_DEPLOY by override with no owner',
    overridden('Properties.DeploymentController.Type', 'CODE_DEPLOY'),
    {},
    /needs taskDefinitionOwner/,
  ],
  [
    'a stack-owned bare family',
    (stack) => l1(stack, { ...CODE_DEPLOY, taskDefinition: 'web' }),
    { taskDefinitionOwner: 'stack' },
    /bare family 'web'/,
  ],
  ['two owners', l1, { taskDefinitionOwner: 'stack', externallyManaged: ['TaskDefinition'] }, /contradicts/],
  ['a token for the registry form', l1, { form: 'registry', serviceToken: 'arn' }, /only for form: 'custom'/],
  ['over an hour in the custom form', l1, { rollout: { timeoutMinutes: 61 } }, /waits 60 minutes at most/],
  [
    'CodeDeploy options for a rolling service',
    configured({ codeDeploy: {} }),
    {},
    /controller is ECS, not CODE_DEPLOY/,
  ],
  [
    'one CodeDeploy name',
    (stack) => l1(stack, CODE_DEPLOY),
    { taskDefinitionOwner: 'stack', codeDeploy: { applicationName: 'shop' } },
    /give both/,
  ],
  [
    'a reference to the deployment group',
    (stack) => {
      const { service, group } = blueGreen(stack);
      const { applicationName } = group.application;
      EcsDelta.configure(service, { codeDeploy: { applicationName, deploymentGroupName: group.deploymentGroupName } });
    },
    { taskDefinitionOwner: 'stack' },
    /a cycle. Leave both names out/,
  ],
  ['a type overridden by hand', overridden('Type', 'Custom::Mine'), {}, /Type is overridden to "Custom::Mine"/],
  [
    'an ExternallyManaged override that cannot be merged',
    overridden('Properties.ExternallyManaged', { Ref: 'List' }),
    {},
    /must be a list that is known at synthesis/,
  ],
  [
    'two aspects that disagree',
    (stack) => {
      addAspect(l1(stack), { form: 'registry' });
    },
    {},
    /two aspects with different options/,
  ],
  [
    'options for a construct with no service',
    (stack) => {
      EcsDelta.configure(new Construct(stack, 'Empty'), {});
    },
    {},
    /holds no ECS service/,
  ],
];

for (const [name, build, options, message] of CONTRADICTORY) {
  test(`synthesis refuses ${name}`, () => {
    assert.throws(() => converted(build, options), message);
  });
}

test('options without the aspect are refused', () => {
  const stack = newStack();
  configured({ rollout: { onBusy: 'FAIL' } })(stack);
  assert.throws(() => synth(stack), /no effect without the aspect/);
});
