import { type CfnResource, Fn, Reference, Token, Tokenization } from 'aws-cdk-lib';
import type { BaseService, CfnService } from 'aws-cdk-lib/aws-ecs';
import { errorAt } from './errors';
import { grant } from './handler/grants';
import { overlay, toProperties } from './objects';
import type { CodeDeployOptions, Form, ServiceOptions } from './options';
import { controllerOf, propertyOverride, resolvedProperty, typeOverride } from './resource';

const TYPES: Record<Form, string> = { custom: 'Custom::EcsService', registry: 'Delta::ECS::Service' };
const SERVICE_TOKEN_EXPORT = 'ecs-delta-service-token';
const CUSTOM_RESOURCE_LIMIT_MINUTES = 60;

/**
 * Turns a native service into ours. The construct stays in place and only its `Type` is overridden, so every
 * reference, dependency, tag and later change to it keeps working.
 */
export function convert(service: CfnResource, options: ServiceOptions): void {
  setForm(service, options);
  setTaskDefinitionOwner(service, options);
  checkGroupNames(service, options.codeDeploy);
  addProperty(service, 'CodeDeploy', toProperties(options.codeDeploy));
  addProperty(service, 'Rollout', toProperties(options.rollout));
  if (options.handler) grant(options.handler, service);
}

function setForm(service: CfnResource, { form = 'custom', handler, serviceToken, rollout }: ServiceOptions): void {
  const type = typeOverride(service);
  if (type !== undefined && type !== TYPES[form]) {
    throw errorAt(
      service,
      `its Type is overridden to ${JSON.stringify(type)}, not "${TYPES[form]}". ` +
        'Choose the matching form, or leave it alone with EcsDelta.configure(service, { exclude: true })',
    );
  }
  service.addOverride('Type', TYPES[form]);

  if (handler !== undefined && serviceToken !== undefined) {
    throw errorAt(service, 'give handler or serviceToken, not both');
  }
  if (form === 'registry') {
    if (handler !== undefined) throw errorAt(service, "handler is only for form: 'custom'");
    if (serviceToken !== undefined) throw errorAt(service, "serviceToken is only for form: 'custom'");
    return;
  }
  const timeout = rollout?.timeoutMinutes;
  if (timeout !== undefined && !Token.isUnresolved(timeout) && timeout > CUSTOM_RESOURCE_LIMIT_MINUTES) {
    throw errorAt(
      service,
      `rollout.timeoutMinutes is ${timeout}, but CloudFormation waits ${CUSTOM_RESOURCE_LIMIT_MINUTES} minutes ` +
        "at most for a custom resource. Lower it, or use form: 'registry'",
    );
  }
  addProperty(service, 'ServiceToken', handler?.serviceToken ?? serviceToken ?? Fn.importValue(SERVICE_TOKEN_EXPORT));
}

function setTaskDefinitionOwner(service: CfnResource, options: ServiceOptions): void {
  const owner = options.taskDefinitionOwner;
  const overridden = service.stack.resolve(propertyOverride(service, 'ExternallyManaged') ?? []) as unknown;
  if (!Array.isArray(overridden)) {
    throw errorAt(service, 'the ExternallyManaged override must be a list that is known at synthesis');
  }
  const external = new Set<unknown>([...(options.externallyManaged ?? []), ...(overridden as unknown[])]);
  const usesCodeDeploy = controllerOf(service) === 'CODE_DEPLOY';

  if (owner === undefined && usesCodeDeploy) {
    throw errorAt(
      service,
      "a CODE_DEPLOY service needs taskDefinitionOwner: 'stack' if `cdk deploy` should release new revisions, " +
        "or 'pipeline' if something else releases them and the stack's image must never be shipped again",
    );
  }
  if (owner === 'stack') {
    if (external.has('TaskDefinition')) {
      throw errorAt(service, "taskDefinitionOwner: 'stack' contradicts 'TaskDefinition' in externallyManaged");
    }
    if (usesCodeDeploy) referToRevision(service);
  }
  if (owner === 'pipeline') external.add('TaskDefinition');
  if (external.size > 0) service.addPropertyOverride('ExternallyManaged', [...external]);
}

/** Undoes the L2 constructs' swap of the revision for its family, which no new revision would change. */
function referToRevision(service: CfnResource): void {
  const { taskDefinition } = service.node.scope as Partial<BaseService>;
  const l1: CfnResource & Partial<Pick<CfnService, 'taskDefinition'>> = service;
  if (taskDefinition !== undefined && l1.taskDefinition === taskDefinition.family) {
    l1.taskDefinition = taskDefinition.taskDefinitionArn;
  }
  const value = resolvedProperty(service, 'TaskDefinition');
  if (typeof value === 'string' && !/:\d+$/.test(value)) {
    throw errorAt(
      service,
      `its task definition is the bare family '${value}', so the stack would never see a new revision. ` +
        "Refer to a revision, or use taskDefinitionOwner: 'pipeline'",
    );
  }
}

function checkGroupNames(service: CfnResource, { applicationName, deploymentGroupName }: CodeDeployOptions = {}): void {
  if ((applicationName === undefined) !== (deploymentGroupName === undefined)) {
    throw errorAt(service, 'give both codeDeploy.applicationName and codeDeploy.deploymentGroupName, or neither');
  }
  const refersToGroup = (token: unknown) =>
    Reference.isReference(token) &&
    (token.target as Partial<CfnResource>).cfnResourceType === 'AWS::CodeDeploy::DeploymentGroup';
  const tokens = typeof deploymentGroupName === 'string' ? Tokenization.reverseString(deploymentGroupName).tokens : [];
  if (tokens.some(refersToGroup)) {
    throw errorAt(
      service,
      'codeDeploy.deploymentGroupName refers to a deployment group, which refers back to the service: a cycle. ' +
        'Leave both names out, so that the group is found from the service, or give a literal name',
    );
  }
}

/** Sets a property beneath the user's own overrides, which win as they do everywhere in the CDK. */
function addProperty(service: CfnResource, name: string, value: unknown): void {
  if (value !== undefined) service.addPropertyOverride(name, overlay(value, propertyOverride(service, name)));
}
