import { Aspects, CfnDynamicReference, CfnDynamicReferenceService, CfnParameter, type Stack } from 'aws-cdk-lib';
import { RemovalPolicy } from 'aws-cdk-lib';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { EcsDelta, type SharedOptions } from '../src';
import { addAspect, blueGreen, cfnOf, converted, CUSTOM, fargate, FORMS, l1, native, newStack } from './fixtures';
import { only, retyped, siblingOf, synth } from './fixtures';

const TASK = 'AWS::ECS::TaskDefinition';
const image = ecs.ContainerImage.fromRegistry('nginx:1.28');
const keeping = (...names: string[]): SharedOptions => ({
  taskDefinitionOwner: 'shared',
  keepLiveImages: names.map((containerName) => ({ containerName })),
});

for (const { form, type, extra } of FORMS) {
  for (const build of [fargate, blueGreen]) {
    test(`${form}, ${build.name}: the service refers to a retained revision, and nothing else changes`, () => {
      const keepLiveImages = [{ containerName: 'web', environment: ['GIT_HASH'] }] as const;
      const before = native(build);
      const { id, ...task } = only(before, TASK);
      const expected = retyped(before, type, {
        ...extra,
        TaskDefinition: { Ref: id },
        KeepLiveImages: [{ ContainerName: 'web', Environment: ['GIT_HASH'] }],
      });
      expected.Resources[id] = { ...task, UpdateReplacePolicy: 'Retain' };
      assert.deepEqual(converted(build, { form, taskDefinitionOwner: 'shared', keepLiveImages }), expected);
    });
  }
}

test('a task definition is retained in another stack, and whatever its removal policy', () => {
  const tasks = newStack();
  const taskDefinition = new ecs.FargateTaskDefinition(tasks, 'Task');
  taskDefinition.addContainer('web', { image });
  taskDefinition.applyRemovalPolicy(RemovalPolicy.DESTROY);
  const stack = siblingOf(tasks);
  fargate(stack, { taskDefinition });
  addAspect(stack, keeping('web'));
  const { UpdateReplacePolicy, DeletionPolicy } = only(synth(tasks), TASK);
  assert.deepEqual([UpdateReplacePolicy, DeletionPolicy], ['Retain', 'Delete']);
});

test('a nearer owner hides the images, and a nearer list replaces them', () => {
  const { Resources } = converted((stack) => {
    l1(stack, {}, 'Plain');
    EcsDelta.configure(l1(stack, {}, 'Own'), { keepLiveImages: [{ containerName: 'api' }] });
    EcsDelta.configure(l1(stack, {}, 'Same'), { taskDefinitionOwner: 'shared' });
    EcsDelta.configure(l1(stack, {}, 'Stack'), { taskDefinitionOwner: 'stack' });
    l1(stack, {}, 'Overridden').addPropertyOverride('KeepLiveImages', [{ ContainerName: 'cron' }]);
  }, keeping('web'));
  assert.deepEqual(
    ['Plain', 'Own', 'Same', 'Stack', 'Overridden'].map((id) => Resources[id]?.Properties.KeepLiveImages),
    ['web', 'api', 'web', undefined, 'cron'].map((name) => name && [{ ContainerName: name }]),
  );
});

test('a container that a later aspect adds is found', () => {
  const stack = newStack();
  const { taskDefinition } = fargate(stack);
  addAspect(stack, keeping('web', 'late'));
  const visit = () => taskDefinition.findContainer('late') ?? taskDefinition.addContainer('late', { image });
  Aspects.of(stack).add({ visit }, { priority: 900 });
  assert.equal((only(synth(stack), CUSTOM).Properties.KeepLiveImages as unknown[]).length, 2);
});

const parameter = (stack: Stack) => new CfnParameter(stack, 'Name').valueAsString;

const LEFT_TO_THE_HANDLER: [string, (stack: Stack) => unknown][] = [
  [
    'a container whose name is a token',
    (stack) => fargate(stack).taskDefinition.addContainer('Other', { image, containerName: parameter(stack) }),
  ],
  [
    'a kept name that is a token',
    (stack) => {
      EcsDelta.configure(fargate(stack), keeping(parameter(stack)));
    },
  ],
  [
    "an earlier revision of the app's family",
    (stack) => fargate(stack, { taskDefinitionRevision: ecs.TaskDefinitionRevision.of(3) }),
  ],
  [
    'a revision from Parameter Store',
    (stack) => l1(stack, { taskDefinition: new CfnDynamicReference(CfnDynamicReferenceService.SSM, 'web').toString() }),
  ],
];

for (const [name, build] of LEFT_TO_THE_HANDLER) {
  test(`synthesis does not judge ${name}`, () => {
    assert.ok(only(converted(build, keeping('app')), CUSTOM).Properties.KeepLiveImages);
  });
}

const { keepLiveImages } = keeping('web');

const REFUSED: [string, (stack: Stack) => unknown, SharedOptions, RegExp][] = [
  ['no images', l1, { taskDefinitionOwner: 'shared' }, /Shop\/Web: .*'shared' needs the containers/],
  ['an empty list', l1, keeping(), /'shared' needs the containers/],
  ['images with no owner', blueGreen, { keepLiveImages }, /keepLiveImages needs taskDefinitionOwner: 'shared'/],
  ['images with another owner', l1, { taskDefinitionOwner: 'pipeline', keepLiveImages }, /needs .* 'shared'/],
  ['an unknown container', fargate, keeping('web', 'app'), /'app', but Shop\/WebTask\/Resource has only 'web'/],
  ['an unknown container under CodeDeploy', blueGreen, keeping('app'), /'app', but .* has only 'web'/],
  [
    'a container that an override renames',
    (stack) => {
      const task = fargate(stack).taskDefinition.node.defaultChild as ecs.CfnTaskDefinition;
      task.addPropertyOverride('ContainerDefinitions.0.Name', 'app');
    },
    keeping('web'),
    /'web', but .* has only 'app'/,
  ],
  ['a container given twice', l1, keeping('web', 'api', 'web'), /names the container 'web' twice/],
  ['a bare family', (stack) => l1(stack, { taskDefinition: 'web' }), keeping('web'), /bare family 'web'/],
  [
    "a family's latest revision",
    (stack) => fargate(stack, { taskDefinitionRevision: ecs.TaskDefinitionRevision.LATEST }),
    keeping('web'),
    /bare family 'ShopWebTask/,
  ],
  [
    'the EXTERNAL controller',
    (stack) => l1(stack, { deploymentController: { type: 'EXTERNAL' }, taskDefinition: undefined }),
    keeping('web'),
    /does not work under the EXTERNAL controller/,
  ],
  ['a second owner', l1, { ...keeping('web'), externallyManaged: ['TaskDefinition'] }, /'shared' contradicts/],
  [
    'an override of part of the list',
    (stack) => {
      cfnOf(fargate(stack)).addPropertyOverride('KeepLiveImages.0.Environment', ['GIT_HASH']);
    },
    keeping('web'),
    /the KeepLiveImages override must be a list/,
  ],
  [
    'a grant to an installed handler',
    l1,
    { ...keeping('web'), allowDeregisterTaskDefinition: true },
    /set the installer's parameter AllowDeregisterTaskDefinition/,
  ],
];

for (const [name, build, options, message] of REFUSED) {
  test(`sharing is refused with ${name}`, () => {
    assert.throws(() => converted(build, options), message);
  });
}
