// Who releases a service's task definition: the stack, a pipeline, or both.
import type { CfnResource } from 'aws-cdk-lib';
import type { BaseService, CfnService } from 'aws-cdk-lib/aws-ecs';
import { errorAt } from './errors';
import { referredTaskDefinitionsOf, taskDefinitionsOf, valuesAt } from './handler/needs';
import { isPlainObject, toProperties } from './objects';
import type { ServiceOptions } from './options';
import { controllerOf, propertyLayers, propertyOverride, renderedProperties, resolvedProperty } from './resource';

export function setTaskDefinitionOwner(service: CfnResource, options: ServiceOptions): void {
  const owner = options.taskDefinitionOwner;
  const external = new Set([...(options.externallyManaged ?? []), ...(listIn(service, 'ExternallyManaged') ?? [])]);
  const overriddenImages = listIn(service, 'KeepLiveImages');
  const kept = overriddenImages ?? (toProperties(options.keepLiveImages ?? []) as unknown[]);
  const usesCodeDeploy = controllerOf(service) === 'CODE_DEPLOY';

  if (owner !== 'shared' && kept.length > 0) {
    throw errorAt(service, "keepLiveImages needs taskDefinitionOwner: 'shared'");
  }
  if (owner === undefined && usesCodeDeploy) {
    throw errorAt(
      service,
      "a CODE_DEPLOY service needs taskDefinitionOwner: 'stack' if `cdk deploy` should release new revisions, " +
        "'pipeline' if something else releases them and the stack's must never be shipped again, " +
        "or 'shared' if something else releases only the images",
    );
  }
  if (owner === 'stack' || owner === 'shared') {
    if (external.has('TaskDefinition')) {
      throw errorAt(service, `taskDefinitionOwner: '${owner}' contradicts 'TaskDefinition' in externallyManaged`);
    }
    if (usesCodeDeploy || wasBuiltForCodeDeploy(service)) referToRevision(service);
    if (usesCodeDeploy || owner === 'shared') refuseBareFamily(service);
  }
  if (owner === 'shared') {
    share(service, kept, options);
    if (overriddenImages === undefined) service.addPropertyOverride('KeepLiveImages', kept);
  }
  if (owner === 'pipeline') external.add('TaskDefinition');
  if (external.size > 0) service.addPropertyOverride('ExternallyManaged', [...external]);
}

/** The user's override of a list, resolved. */
function listIn(service: CfnResource, name: string): unknown[] | undefined {
  const list = service.stack.resolve(propertyOverride(service, name)) as unknown;
  if (list === undefined || Array.isArray(list)) return list;
  throw errorAt(service, `the ${name} override must be a list that is known at synthesis`);
}

/** The L2 constructs go by their own props, and not by the override with which a service leaves CodeDeploy. */
function wasBuiltForCodeDeploy(service: CfnResource): boolean {
  const [given] = propertyLayers(service, 'DeploymentController');
  return valuesAt(service.stack.resolve(given), 'Type').includes('CODE_DEPLOY');
}

/** Undoes the L2 constructs' swap of the revision for its family, which no new revision would change. */
function referToRevision(service: CfnResource): void {
  const { taskDefinition } = service.node.scope as Partial<BaseService>;
  const l1: CfnResource & Partial<Pick<CfnService, 'taskDefinition'>> = service;
  if (taskDefinition !== undefined && l1.taskDefinition === taskDefinition.family) {
    l1.taskDefinition = taskDefinition.taskDefinitionArn;
  }
}

function refuseBareFamily(service: CfnResource): void {
  const value = resolvedProperty(service, 'TaskDefinition');
  if (isLiteral(value) && !/:\d+$/.test(value)) {
    throw errorAt(
      service,
      `its task definition is the bare family '${value}', so the stack would never see a new revision. ` +
        "Refer to a revision, or use taskDefinitionOwner: 'pipeline'",
    );
  }
}

function share(service: CfnResource, kept: unknown[], options: ServiceOptions): void {
  if (kept.length === 0) {
    throw errorAt(
      service,
      "taskDefinitionOwner: 'shared' needs the containers whose images a pipeline releases, " +
        "as in keepLiveImages: [{ containerName: 'app' }]",
    );
  }
  if (controllerOf(service) === 'EXTERNAL') {
    throw errorAt(
      service,
      "taskDefinitionOwner: 'shared' does not work under the EXTERNAL controller, whose task sets hold the revisions",
    );
  }
  if (options.allowDeregisterTaskDefinition && options.handler === undefined) {
    throw errorAt(
      service,
      'allowDeregisterTaskDefinition is only for the bundled handler. ' +
        "For an installed one, set the installer's parameter AllowDeregisterTaskDefinition",
    );
  }
  const names = namesIn(service.stack.resolve(kept) as unknown[], 'ContainerName').filter(isLiteral);
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated !== undefined) throw errorAt(service, `keepLiveImages names the container '${repeated}' twice`);

  // CloudFormation would deregister a replaced revision, which may be the live one that a rollback needs.
  // An override outranks `applyRemovalPolicy`, so a later aspect cannot undo it.
  for (const it of taskDefinitionsOf(service)) it.addOverride('UpdateReplacePolicy', 'Retain');
  // Checked last, since a later aspect may still add a container.
  service.node.addValidation({
    validate: () => referredTaskDefinitionsOf(service).flatMap((it) => missingContainers(it, names)),
  });
}

function missingContainers(taskDefinition: CfnResource, wanted: string[]): string[] {
  const containers = renderedProperties(taskDefinition, taskDefinition.stack).ContainerDefinitions;
  if (!Array.isArray(containers)) return [];
  const names = namesIn(containers, 'Name');
  if (!names.every(isLiteral)) return [];
  return wanted
    .filter((name) => !names.includes(name))
    .map(
      (name) =>
        `EcsDelta: keepLiveImages names the container '${name}', ` +
        `but ${taskDefinition.node.path} has only '${names.join("', '")}'`,
    );
}

function namesIn(items: unknown[], key: string): unknown[] {
  return items.map((item) => (isPlainObject(item) ? item[key] : undefined));
}

/** False for what only CloudFormation will know. */
function isLiteral(value: unknown): value is string {
  return typeof value === 'string' && !value.includes('{{resolve:');
}
