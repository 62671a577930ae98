import { CfnOutput, NestedStack, RemovalPolicies, type Stack } from 'aws-cdk-lib';
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { EcsDelta, type Migration } from '../src';
import { addAspect, blueGreen, converted, CUSTOM, fargate, FORMS, l1, NATIVE, native, newStack } from './fixtures';
import { only, retyped, siblingOf, synth, type Synthesized } from './fixtures';

const RETAINED = { DeletionPolicy: 'Retain', UpdateReplacePolicy: 'Retain' };
const LIVE_NAME = 'Shop-WebService-AbC123';

function withPolicies(template: Synthesized, id: string): unknown {
  return { ...template, Resources: { ...template.Resources, [id]: { ...template.Resources[id], ...RETAINED } } };
}

/** guards.test.ts has what this leaves out. */
function unguarded(template: Synthesized): Synthesized {
  const isGuard = (type: string) => ['AWS::SSM::Parameter', 'AWS::CloudFormation::WaitConditionHandle'].includes(type);
  const kept = Object.entries(template.Resources).filter(([, resource]) => !isGuard(resource.Type));
  for (const [, resource] of kept)
    resource.DependsOn &&= resource.DependsOn.filter((id) => !id.endsWith('RetainCheck'));
  return { ...template, Resources: Object.fromEntries(kept) };
}

function migrated(...build: Parameters<typeof converted>): Synthesized {
  return unguarded(converted(...build));
}

function renamed(template: unknown, id: string): unknown {
  return JSON.parse(JSON.stringify(template).replaceAll(`"${id}"`, `"${id}Delta"`));
}

for (const { form, type, extra } of FORMS) {
  test(`${form}: each step changes just what it must, and references follow the new logical id`, () => {
    const before = native(blueGreen);
    const { id } = only(before, NATIVE);
    const step = (migration: Migration) =>
      migrated(
        (stack) => {
          EcsDelta.configure(blueGreen(stack).service, { migration, existingServiceName: LIVE_NAME });
        },
        { form, taskDefinitionOwner: 'stack' },
      );
    const owned = {
      ...extra,
      ServiceName: LIVE_NAME,
      TaskDefinition: { Ref: only(before, 'AWS::ECS::TaskDefinition').id },
    };

    assert.deepEqual(step('retain'), withPolicies(before, id));
    assert.deepEqual(
      step('adopt'),
      renamed(withPolicies(retyped(before, type, { ...owned, AdoptExisting: true }), id), id),
    );
    assert.deepEqual(step('own'), renamed(retyped(before, type, owned), id));
  });
}

test("a stack-wide step uses each service's own name, and a new service can opt out", () => {
  const { Resources } = migrated(
    (stack) => {
      l1(stack, { serviceName: 'web' });
      l1(stack, {}, 'Api').addPropertyOverride('ServiceName', 'api');
      EcsDelta.configure(l1(stack, {}, 'New'), { migration: 'none' });
    },
    { migration: 'adopt' },
  );
  const summary = Object.entries(Resources).map(([id, r]) => [
    id,
    r.Properties.ServiceName,
    r.Properties.AdoptExisting,
  ]);
  assert.deepEqual(summary, [
    ['WebDelta', 'web', true],
    ['ApiDelta', 'api', true],
    ['New', undefined, undefined],
  ]);
});

test('a removal policy cannot undo Retain before the service is owned', () => {
  const policyAt = (migration: Migration, type: string) => {
    const template = converted(
      (stack) => {
        l1(stack, { serviceName: 'web' });
        RemovalPolicies.of(stack).destroy({ priority: 900 });
      },
      { migration },
    );
    return only(template, type).DeletionPolicy;
  };
  assert.equal(policyAt('retain', NATIVE), 'Retain');
  assert.equal(policyAt('adopt', CUSTOM), 'Retain');
  assert.equal(policyAt('own', CUSTOM), 'Delete');
});

test('the suffix goes on the deployed id, however that was chosen', () => {
  const { Resources } = migrated(
    (stack) => {
      l1(stack, { serviceName: 'a' }, 'A').overrideLogicalId('Overridden');
      l1(stack, { serviceName: 'b' }, 'B');
      stack.renameLogicalId('B', 'Renamed');
    },
    { migration: 'own' },
  );
  assert.deepEqual(Object.keys(Resources), ['OverriddenDelta', 'RenamedDelta']);
});

test('a migration in a nested stack keeps the output that its parent reads', () => {
  const outputsAt = (migration: Migration) => {
    const parent = newStack();
    const nested = new NestedStack(parent, 'Nested');
    new CfnOutput(parent, 'Name', { value: l1(nested, { serviceName: 'web' }).attrName });
    addAspect(parent, { migration });
    return synth(nested).Outputs;
  };
  assert.deepEqual(outputsAt('adopt'), renamed(outputsAt('retain'), 'Web'));
});

function imported(migration: Migration, attribute: 'serviceName' | 'serviceArn', keepOldExport: boolean) {
  const stack = newStack();
  const service = fargate(stack, { serviceName: 'web' });
  new CfnOutput(siblingOf(stack), 'Service', { value: service[attribute] });
  if (keepOldExport) stack.exportValue(service[attribute]);
  addAspect(stack, { migration });
  return Object.values(synth(stack).Outputs ?? {});
}

for (const attribute of ['serviceName', 'serviceArn'] as const) {
  test(`adopting refuses to drop the export of ${attribute}, and the remedy keeps it`, () => {
    const remedy = `stack.exportValue(service.${attribute})`;
    assert.throws(
      () => imported('adopt', attribute, false),
      (error: Error) => error.message.includes(remedy),
    );

    const [before] = imported('retain', attribute, false);
    const [after] = imported('own', attribute, false);
    assert.ok(before && after);
    assert.notDeepEqual(before.Export, after.Export);
    assert.deepEqual(imported('adopt', attribute, true), [{ ...after, Export: before.Export }, after]);
  });
}

const REFUSED: [string, (stack: Stack) => unknown, Migration, RegExp][] = [
  [
    'two different names',
    (stack) => {
      EcsDelta.configure(l1(stack, { serviceName: 'web' }), { existingServiceName: 'api' });
    },
    'adopt',
    /existingServiceName 'api' is not its serviceName, "web"/,
  ],
  [
    'one name for two services',
    (stack) => {
      l1(stack, {}, 'A');
      l1(stack, {}, 'B');
      EcsDelta.configure(stack, { existingServiceName: 'web' });
    },
    'adopt',
    /names one service, but this construct holds 2/,
  ],
  [
    'a migrated service whose step was deleted',
    (stack) => {
      EcsDelta.configure(l1(stack), { existingServiceName: 'web' });
    },
    'none',
    /keeps migration: 'own'/,
  ],
  [
    'a logical id that is both overridden and locked',
    (stack) => {
      const service = l1(stack, { serviceName: 'web' });
      service.overrideLogicalId('Mine');
      stack.exportValue(service.ref);
    },
    'adopt',
    /cannot rename Mine to MineDelta/,
  ],
];

for (const [name, build, migration, message] of REFUSED) {
  test(`synthesis refuses ${name}`, () => {
    assert.throws(() => converted(build, { migration }), message);
  });
}
