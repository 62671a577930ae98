// Resources that make CloudFormation itself refuse a migration step that is out of order. Synthesis cannot see what
// is deployed, and during an update the handler is shown the new template, in which the native resource is gone.
import { Aws, CfnResource } from 'aws-cdk-lib';

/** CloudFormation's error quotes the name of a missing parameter, so the name says what to do. */
function recordName(nativeId: string): string {
  return `/ecs-delta/${Aws.STACK_NAME}/${nativeId}/deploy-migration-retain-first`;
}

/** The live service's name, as the `retain` step recorded it. */
export function recordedName(nativeId: string): string {
  return `{{resolve:ssm:${recordName(nativeId)}}}`;
}

/** `value` refers to the resource, so the record is created only after the resource's own change. */
export function addRecord(resource: CfnResource, nativeId: string, noun: string, value: unknown): void {
  addParameter(resource, `${nativeId}Retained`, {
    Name: recordName(nativeId),
    Description: `Shows ecs-delta that this ${noun} is retained, and may be adopted`,
    Value: value,
  });
}

/** Fails the deployment, before the resource is touched, unless an earlier one has left the record. */
export function requireRecord(resource: CfnResource, nativeId: string): void {
  const check = addParameter(resource, `${nativeId}RetainCheck`, {
    Description: "Cannot be created before ecs-delta's retain step is deployed",
    Value: recordedName(nativeId),
  });
  resource.node.addDependency(check);
}

/**
 * Keeps an inert resource under the native one's logical id. CloudFormation refuses to change a resource's type,
 * so it refuses any update between this template and one that has the native or our type there.
 */
export function reserve(resource: CfnResource, nativeId: string, noun: string): void {
  const { stack } = resource;
  const hasId = (it: CfnResource) => it.stack === stack && stack.resolve(it.logicalId) === nativeId;
  if (stack.node.findAll().some((node) => CfnResource.isCfnResource(node) && hasId(node))) return;
  const placeholder = addGuard(resource, nativeId, 'AWS::CloudFormation::WaitConditionHandle');
  placeholder.addMetadata('ecs-delta', `A migrated ${noun} had this logical id. Moving it back would delete it.`);
}

function addParameter(resource: CfnResource, logicalId: string, properties: object): CfnResource {
  const parameter = addGuard(resource, logicalId, 'AWS::SSM::Parameter', { Type: 'String', ...properties });
  parameter.cfnOptions.condition = resource.cfnOptions.condition;
  // A record that a removal policy kept would outlast the Retain that it vouches for.
  parameter.addOverride('DeletionPolicy', 'Delete');
  parameter.addOverride('UpdateReplacePolicy', 'Delete');
  return parameter;
}

function addGuard(resource: CfnResource, logicalId: string, type: string, properties?: object): CfnResource {
  const guard = new CfnResource(resource.stack, `EcsDeltaGuard${logicalId}`, { type, properties });
  guard.overrideLogicalId(logicalId);
  return guard;
}
