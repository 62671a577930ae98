// Resources that make CloudFormation itself refuse a migration step that is out of order. Synthesis cannot see what
// is deployed, and during an update the handler is shown the new template, in which the native service is gone.
import { Aws, CfnResource } from 'aws-cdk-lib';

/** CloudFormation's error quotes the name of a missing parameter, so the name says what to do. */
function recordName(nativeId: string): string {
  return `/ecs-delta/${Aws.STACK_NAME}/${nativeId}/deploy-migration-retain-first`;
}

/** The live service's name, as the `retain` step recorded it. */
export function recordedName(nativeId: string): string {
  return `{{resolve:ssm:${recordName(nativeId)}}}`;
}

/** Records the service's name. It refers to the service, so it is created only after the service's own change. */
export function addRecord(service: CfnResource, nativeId: string): void {
  addParameter(service, `${nativeId}Retained`, {
    Name: recordName(nativeId),
    Description: 'Shows ecs-delta that this service is retained, and may be adopted',
    Value: service.getAtt('Name'),
  });
}

/** Fails the deployment, before the service is touched, unless an earlier one has left the record. */
export function requireRecord(service: CfnResource, nativeId: string): void {
  const check = addParameter(service, `${nativeId}RetainCheck`, {
    Description: "Cannot be created before ecs-delta's retain step is deployed",
    Value: recordedName(nativeId),
  });
  service.node.addDependency(check);
}

/**
 * Keeps an inert resource under the native service's logical id. CloudFormation refuses to change a resource's type,
 * so it refuses any update between this template and one that has a service there.
 */
export function reserve(service: CfnResource, nativeId: string): void {
  const { stack } = service;
  const hasId = (it: CfnResource) => it.stack === stack && stack.resolve(it.logicalId) === nativeId;
  if (stack.node.findAll().some((node) => CfnResource.isCfnResource(node) && hasId(node))) return;
  const placeholder = addGuard(service, nativeId, 'AWS::CloudFormation::WaitConditionHandle');
  placeholder.addMetadata('ecs-delta', 'A migrated service had this logical id. Moving it back would delete it.');
}

function addParameter(service: CfnResource, logicalId: string, properties: object): CfnResource {
  const parameter = addGuard(service, logicalId, 'AWS::SSM::Parameter', { Type: 'String', ...properties });
  parameter.cfnOptions.condition = service.cfnOptions.condition;
  // A record that a removal policy kept would outlast the Retain that it vouches for.
  parameter.addOverride('DeletionPolicy', 'Delete');
  parameter.addOverride('UpdateReplacePolicy', 'Delete');
  return parameter;
}

function addGuard(service: CfnResource, logicalId: string, type: string, properties?: object): CfnResource {
  const guard = new CfnResource(service.stack, `EcsDeltaGuard${logicalId}`, { type, properties });
  guard.overrideLogicalId(logicalId);
  return guard;
}
