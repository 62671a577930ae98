// Finds what a service uses: its cluster, its CodeDeploy applications, its task definitions and its roles.
import { CfnResource, Fn, type IResolveContext, Stack, Stage, Token } from 'aws-cdk-lib';
import type { BaseService } from 'aws-cdk-lib/aws-ecs';
import type { IConstruct } from 'constructs';
import { isDeepStrictEqual } from 'node:util';
import { errorAt } from '../errors';
import { isPlainObject } from '../objects';
import { referencesIn } from '../references';
import { member, rawProperty, resolvedProperty } from '../resource';

const TASK_DEFINITION = 'AWS::ECS::TaskDefinition';

/** Where a service names a role of its own. Lists are passed through. */
export const ROLE_PATHS = [
  'DeploymentConfiguration.LifecycleHooks.RoleArn',
  'LoadBalancers.AdvancedConfiguration.RoleArn',
  'Role',
  'ServiceConnectConfiguration.Services.Tls.RoleArn',
  'VolumeConfigurations.ManagedEBSVolume.RoleArn',
  'VpcLatticeConfigurations.RoleArn',
];

/** The cluster's name, though the service may give its ARN. */
export function clusterOf(service: CfnResource): string {
  const resolved = resolvedProperty(service, 'Cluster') ?? 'default';
  if (typeof resolved === 'string') return resolved.replace(/^arn:.*:cluster\//, '');

  const cluster = Token.asString(rawProperty(service, 'Cluster'));
  const isRef = typeof resolved === 'object' && 'Ref' in resolved;
  if (isRef && referencesIn(service, cluster).some(({ target }) => hasType(target, 'AWS::ECS::Cluster'))) {
    return cluster;
  }
  // Written twice around a slash, a name and an ARN both have the name as their second part.
  return Fn.select(1, Fn.split('/', Fn.join('/', [cluster, cluster])));
}

export function deploymentGroupsOf(service: CfnResource): CfnResource[] {
  const groups = resourcesIn(Stage.of(service) ?? service.stack, 'AWS::CodeDeploy::DeploymentGroup');
  return groups.filter((group) => deploysTo(group, service));
}

/** The names of the applications whose deployment groups have this service. */
export function applicationsOf(service: CfnResource): string[] {
  return deploymentGroupsOf(service).map((group) => {
    const application = Token.asString(rawProperty(group, 'ApplicationName'));
    if (group.stack === service.stack) return application;
    if (referencesIn(group, application).every(({ target }) => Stack.of(target) !== group.stack)) return application;
    throw errorAt(
      service,
      `its CodeDeploy application is in ${group.stack.node.path}, which depends on this stack, so the handler's ` +
        'policy cannot refer to it. Give codeDeploy.applicationName and codeDeploy.deploymentGroupName as literals',
    );
  });
}

function deploysTo(group: CfnResource, service: CfnResource): boolean {
  const targets = rawProperty(group, 'ECSServices');
  if (referencesIn(group, targets).some(({ target }) => target === service)) return true;
  const name = resolvedProperty(service, 'ServiceName');
  const named = valuesAt(group.stack.resolve(targets), 'ServiceName');
  return group.stack === service.stack && named.some((it) => isDeepStrictEqual(it, name));
}

/** The app's task definitions that the service refers to, and so runs as they are written. */
export function referredTaskDefinitionsOf(service: CfnResource): CfnResource[] {
  const targets = referencesIn(service, rawProperty(service, 'TaskDefinition')).map(({ target }) => target);
  return targets.filter((target) => hasType(target, TASK_DEFINITION));
}

/** The app's task definitions that the service refers to, or whose family it names. */
export function taskDefinitionsOf(service: CfnResource): CfnResource[] {
  const referred = referredTaskDefinitionsOf(service);
  if (referred.length > 0) return referred;

  const named = resolvedProperty(service, 'TaskDefinition');
  const family = typeof named === 'string' ? named.replace(/^arn:.*\/|:\d+$/g, '') : named;
  // An L2 service knows its task definition, which may be in another stack.
  const { taskDefinition } = service.node.scope as Partial<BaseService>;
  const candidates = [service.stack, taskDefinition].flatMap((it) => (it ? resourcesIn(it, TASK_DEFINITION) : []));
  return [...new Set(candidates)].filter(
    (it) => family !== undefined && isDeepStrictEqual(resolvedProperty(it, 'Family'), family),
  );
}

/** The ARNs of the roles in a service's rendered properties and in its task definitions, resolved. */
export function rolesOf(properties: unknown, taskDefinitions: CfnResource[], context: IResolveContext): unknown[] {
  const ofTasks = taskDefinitions.flatMap((it) => ['TaskRoleArn', 'ExecutionRoleArn'].map((n) => rawProperty(it, n)));
  const roles = [...(context.resolve(ofTasks) as unknown[]), ...ROLE_PATHS.flatMap((it) => valuesAt(properties, it))];
  const arns = roles.filter((role) => role !== '').map((role) => roleArn(Stack.of(context.scope), role));
  return [...new Map(arns.map((arn) => [JSON.stringify(arn), arn])).values()];
}

/** ECS takes a role's name too, and IAM does not. */
function roleArn(stack: Stack, role: unknown): unknown {
  if (typeof role === 'string' && !/^(arn:|\{\{resolve:)/.test(role)) {
    return `arn:${stack.partition}:iam::${stack.account}:role/${role.replace(/^\//, '')}`;
  }
  const byName = resourcesIn(stack, 'AWS::IAM::Role').find(
    (it) => it.stack === stack && isDeepStrictEqual(stack.resolve(it.ref), role),
  );
  return byName?.getAtt('Arn') ?? role;
}

export function valuesAt(value: unknown, path: string): unknown[] {
  const members = (it: unknown, name: string) => (isPlainObject(it) ? [member(it, name) ?? []].flat() : []);
  return path.split('.').reduce((found, name) => found.flatMap((it) => members(it, name)), [value].flat());
}

function resourcesIn(scope: IConstruct, type: string): CfnResource[] {
  return scope.node.findAll().filter((node) => hasType(node, type));
}

function hasType(node: IConstruct, type: string): node is CfnResource {
  return CfnResource.isCfnResource(node) && node.cfnResourceType === type;
}
