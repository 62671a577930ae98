import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, lstatSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { FORMS, only, scratchFolder, type Synthesized } from './fixtures';

const PACKAGE = join(__dirname, '..');
const MODULES = join(PACKAGE, 'node_modules');
const EXAMPLE = join(PACKAGE, '../examples/cdk');

function run(cwd: string, command: string, args: string[], env: Record<string, string> = {}): void {
  execFileSync(command, args, { cwd, env: { ...process.env, ...env }, encoding: 'utf8', stdio: 'pipe' });
}

function readJson(...path: string[]): unknown {
  return JSON.parse(readFileSync(join(...path), 'utf8'));
}

/** Packs a copy with no lib/, as in a fresh clone, so that the tarball cannot lean on an earlier build. */
function pack(): string {
  const copy = scratchFolder();
  cpSync(PACKAGE, copy, { recursive: true, filter: (path) => path !== MODULES && path !== join(PACKAGE, 'lib') });
  symlinkSync(MODULES, join(copy, 'node_modules'));
  const destination = scratchFolder();
  run(copy, 'npm', ['pack', '--offline', '--pack-destination', destination]);
  const [tarball] = readdirSync(destination);
  assert.ok(tarball);
  return join(destination, tarball);
}

function assertPassesOnlyItsTaskRoles(template: Synthesized): void {
  const { TaskRoleArn, ExecutionRoleArn } = only(template, 'AWS::ECS::TaskDefinition').Properties;
  const { ServiceRoleArn } = only(template, 'AWS::CodeDeploy::DeploymentGroup').Properties;
  const [roleId] = (ServiceRoleArn as { 'Fn::GetAtt': [string] })['Fn::GetAtt'];
  const { ManagedPolicyArns, Policies } = template.Resources[roleId]?.Properties ?? {};
  assert.equal(ManagedPolicyArns, undefined);
  const granted = (Policies as { PolicyDocument: { Statement: { Action: unknown; Resource: unknown }[] } }[])
    .flatMap((policy) => policy.PolicyDocument.Statement)
    .filter((statement) => /iam:|lambda:/.test(JSON.stringify(statement.Action)))
    .map((statement) => [statement.Action, statement.Resource]);
  assert.deepEqual(granted, [['iam:PassRole', [TaskRoleArn, ExecutionRoleArn]]]);
}

test('npm installs the packed tarball, and the example compiles against it and synthesizes both forms', () => {
  const project = scratchFolder();
  writeFileSync(join(project, 'package.json'), '{}');
  // The peers are linked from this package's own, which keeps the test off the network.
  const peers = ['aws-cdk-lib', 'constructs'].map((name) => join(MODULES, name));
  run(project, 'npm', [
    'install',
    '--offline',
    '--ignore-scripts',
    '--no-audit',
    '--install-links=false',
    pack(),
    ...peers,
  ]);
  const installed = join(project, 'node_modules/ecs-delta-cdk');
  assert.ok(lstatSync(installed).isDirectory());
  assert.deepEqual(readdirSync(installed).sort(), ['LICENSE', 'README.md', 'lib', 'package.json']);

  for (const file of ['app.ts', 'shop-stack.ts']) cpSync(join(EXAMPLE, file), join(project, file));
  const flags = ['--strict', '--skipLibCheck', '--module', 'node16', '--target', 'es2022'];
  run(project, join(MODULES, '.bin/tsc'), [...flags, 'app.ts']);

  const { context } = readJson(EXAMPLE, 'cdk.json') as { context: object };
  for (const { form, type } of FORMS) {
    const out = join(project, form);
    const CDK_CONTEXT_JSON = JSON.stringify({ ...context, form, image: 'shop:2' });
    run(project, process.execPath, ['app.js'], { CDK_OUTDIR: out, CDK_CONTEXT_JSON });

    const template = readJson(out, 'EcsDeltaShop.template.json') as Synthesized;
    const task = only(template, 'AWS::ECS::TaskDefinition');
    const { Properties } = only(template, type);
    assert.deepEqual(Properties.DeploymentController, { Type: 'CODE_DEPLOY' });
    assert.deepEqual(Properties.TaskDefinition, { Ref: task.id });
    assert.match(JSON.stringify(task.Properties), /"Image":"shop:2"/);
    assertPassesOnlyItsTaskRoles(template);
    assert.equal((readJson(out, 'manifest.json') as { missing?: unknown }).missing, undefined, 'context look-ups');
    assert.deepEqual((readJson(out, 'EcsDeltaShop.assets.json') as { dockerImages: object }).dockerImages, {});
  }
});

test('the lock files name no registry', () => {
  for (const folder of [PACKAGE, EXAMPLE]) {
    assert.doesNotMatch(readFileSync(join(folder, 'package-lock.json'), 'utf8'), /"resolved": "https?:/);
  }
});
