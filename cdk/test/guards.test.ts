// tests/external/test_cdk_migration.py deploys the steps. ministack lets a type change, so that rule is checked here.
import { CfnCondition, Fn, RemovalPolicies, type Stack } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import assert from 'node:assert/strict';
import { test } from 'node:test';
import type { Migration } from '../src';
import { addAspect, cfnOf, converted, CUSTOM, fargate, l1, NATIVE, native, newStack, only } from './fixtures';
import type { Synthesized } from './fixtures';

const RECORD = ['/ecs-delta/', { Ref: 'AWS::StackName' }, '/Web/deploy-migration-retain-first'] as const;
const RECORDED_NAME = { 'Fn::Join': ['', [`{{resolve:ssm:${RECORD[0]}`, RECORD[1], `${RECORD[2]}}}`]] };

function pinned(stack: Stack): void {
  l1(stack).overrideLogicalId('WebDelta');
}

/** CloudFormation's two refusals: a logical id that changes type, and a reference to a parameter that is missing. */
function isRefused(deployed: Synthesized, next: Synthesized): boolean {
  const changesType = Object.entries(next.Resources).some(
    ([id, { Type }]) => (deployed.Resources[id]?.Type ?? Type) !== Type,
  );
  return changesType || (JSON.stringify(next).includes('{{resolve:ssm:') && !('WebRetained' in deployed.Resources));
}

function deletesService(deployed: Synthesized, next: Synthesized): boolean {
  return Object.entries(deployed.Resources).some(
    ([id, it]) => [NATIVE, CUSTOM].includes(it.Type) && it.DeletionPolicy !== 'Retain' && !(id in next.Resources),
  );
}

test('from any step to any other, CloudFormation refuses or the service stays', () => {
  const steps = Object.entries({
    native: native(l1),
    retain: converted(l1, { migration: 'retain' }),
    adopt: converted(l1, { migration: 'adopt' }),
    own: converted(l1, { migration: 'own' }),
    pinned: converted(pinned),
    none: converted(l1),
  });
  const accepted = steps.map(([from, deployed]) => {
    const open = steps.filter(([to, next]) => to !== from && !isRefused(deployed, next));
    for (const [to, next] of open) assert.ok(!deletesService(deployed, next), `${from} to ${to} deletes the service`);
    return `${from}: ${open.map(([to]) => to).join(' ')}`;
  });
  assert.deepEqual(accepted, [
    'native: retain',
    'retain: native adopt',
    'adopt: native retain own pinned none',
    'own: pinned',
    'pinned: own',
    'none: ',
  ]);
});

test('adopt reads the name that retain recorded, and cannot write the record before it has', () => {
  const record = (template: Synthesized) => {
    const { Name, Value } = template.Resources.WebRetained?.Properties ?? {};
    return [Name, Value];
  };
  const Name = { 'Fn::Join': ['', RECORD] };
  assert.deepEqual(record(converted(l1, { migration: 'retain' })), [Name, { 'Fn::GetAtt': ['Web', 'Name'] }]);

  const adopt = converted(l1, { migration: 'adopt' });
  assert.deepEqual(record(adopt), [Name, { 'Fn::GetAtt': ['WebDelta', 'Name'] }]);
  assert.deepEqual(only(adopt, CUSTOM).Properties.ServiceName, RECORDED_NAME);
  assert.equal(only(converted(l1, { migration: 'own' }), CUSTOM).Properties.ServiceName, undefined);
});

test('a service with a name of its own waits for the record too', () => {
  const adopt = converted((stack) => l1(stack, { serviceName: 'web' }), { migration: 'adopt' });
  assert.deepEqual(only(adopt, CUSTOM).DependsOn, ['WebRetainCheck']);
  assert.deepEqual(adopt.Resources.WebRetainCheck?.Properties.Value, RECORDED_NAME);
});

test("the record has the service's condition, and no removal policy keeps it", () => {
  const { Resources } = converted(
    (stack) => {
      l1(stack).cfnOptions.condition = new CfnCondition(stack, 'On', { expression: Fn.conditionEquals('a', 'a') });
      RemovalPolicies.of(stack).retain({ priority: 900 });
    },
    { migration: 'adopt' },
  );
  for (const guard of [Resources.WebRetained, Resources.WebRetainCheck]) {
    assert.deepEqual([guard?.Condition, guard?.DeletionPolicy], ['On', 'Delete']);
  }
});

function adviceAt(migration: Migration): string {
  const stack = newStack();
  fargate(stack);
  addAspect(stack, { migration });
  return JSON.stringify(Annotations.fromStack(stack).findInfo('*', Match.stringLikeRegexp('EcsDelta')));
}

test('each step names the next, and the last says how to remove the option with no change to the template', () => {
  assert.match(adviceAt('retain'), /go on to migration: 'adopt'/);
  assert.match(adviceAt('adopt'), /go on to migration: 'own'/);
  const id = /can be removed.*overrideLogicalId\('(\w+)'\)/.exec(adviceAt('own'))?.[1];
  assert.ok(id);
  const advised = converted((stack) => {
    cfnOf(fargate(stack)).overrideLogicalId(id);
  });
  assert.deepEqual(advised, converted(fargate, { migration: 'own' }));
});

test('a logical id that only looks migrated is left alone', () => {
  const ids = (build: (stack: Stack) => unknown) => Object.keys(converted(build).Resources);
  assert.deepEqual(
    ids((stack) => l1(stack, {}, 'WebDelta')),
    ['WebDelta'],
  );
  const beside = ids((stack) => {
    pinned(stack);
    l1(stack, {}, 'Api').overrideLogicalId('Web');
  });
  assert.deepEqual(beside, ['WebDelta', 'Web']);
});
