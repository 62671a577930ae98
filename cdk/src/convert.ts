import { type CfnResource, Fn, Reference, Token, Tokenization } from 'aws-cdk-lib';
import { errorAt } from './errors';
import { grant } from './handler/grants';
import { overlay, toProperties } from './objects';
import type { CodeDeployOptions, Form, ServiceOptions } from './options';
import { setTaskDefinitionOwner } from './owner';
import { propertyOverride, typeOverride } from './resource';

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
  if (options.handler) grant(options.handler, service, options);
}

function setForm(service: CfnResource, { form = 'custom', handler, serviceToken, rollout }: ServiceOptions): void {
  const wayOut = 'Choose the matching form, or leave it alone with EcsDelta.configure(service, { exclude: true })';
  setType(service, TYPES[form], wayOut);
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
  addServiceToken(service, { handler, serviceToken });
}

export function setType(resource: CfnResource, type: string, wayOut: string): void {
  const overridden = typeOverride(resource);
  if (overridden !== undefined && overridden !== type) {
    throw errorAt(resource, `its Type is overridden to ${JSON.stringify(overridden)}, not "${type}". ${wayOut}`);
  }
  resource.addOverride('Type', type);
}

export function addServiceToken(resource: CfnResource, { handler, serviceToken }: ServiceOptions): void {
  if (handler !== undefined && serviceToken !== undefined) {
    throw errorAt(resource, 'give handler or serviceToken, not both');
  }
  addProperty(resource, 'ServiceToken', handler?.serviceToken ?? serviceToken ?? Fn.importValue(SERVICE_TOKEN_EXPORT));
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
