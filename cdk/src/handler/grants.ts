// Gives the bundled handler what a service needs, as policies that the service depends on.
//
// One policy would not do. CloudFormation updates it before it deletes the services that have left the template, so
// their clusters would be out of reach by then. It would also make every service wait for every other's roles, which
// is a cycle once one construct depends on another.
import {
  Annotations,
  type CfnResource,
  type IAnyProducer,
  type IResolveContext,
  Lazy,
  Stack,
  Token,
} from 'aws-cdk-lib';
import { CfnManagedPolicy, CfnPolicy } from 'aws-cdk-lib/aws-iam';
import type { IConstruct } from 'constructs';
import { createHash } from 'node:crypto';
import { errorAt } from '../errors';
import { isPlainObject } from '../objects';
import type { ServiceOptions } from '../options';
import { referencesIn } from '../references';
import { controllerOf, rawProperty, renderedProperties, resolvedProperty } from '../resource';
import { actionsProperty, loadBalancerOf } from '../routes';
import type { EcsDeltaHandler } from './handler';
import { applicationsOf, clusterOf, rolesOf, taskDefinitionsOf, valuesAt } from './needs';
import * as statements from './statements';

export function grant(handler: EcsDeltaHandler, service: CfnResource, options: ServiceOptions): void {
  const { stack } = service;
  const cluster = clusterOf(service);
  service.node.addDependency(
    ...runningHandler(handler, service),
    sharedPolicy(service, 'Cluster', cluster, (id) =>
      managedPolicy(handler, id, `manage services in ${cluster}`, statements.toManageServicesIn(stack, cluster)),
    ),
    tasksPolicy(handler, service),
    ...codeDeployPolicies(handler, service),
    ...(options.taskDefinitionOwner === 'shared' ? copyPolicies(handler, options) : []),
  );
}

/** The policy names the load balancer and no listener, since the listeners have to wait for it. */
export function grantRoute(handler: EcsDeltaHandler, route: CfnResource): void {
  const balancer = loadBalancerOf(route);
  route.node.addDependency(
    ...runningHandler(handler, route),
    sharedPolicy(route, 'Listeners', balancer, (id) =>
      managedPolicy(
        handler,
        id,
        `manage listeners of ${balancer}`,
        statements.toManageListenersOf(route.stack, balancer),
      ),
    ),
    ...userPoolPolicies(handler, route),
  );
}

function runningHandler(handler: EcsDeltaHandler, resource: CfnResource): IConstruct[] {
  const stack = Stack.of(handler);
  if (stack !== resource.stack) {
    throw errorAt(
      resource,
      `its handler belongs to ${stack.node.path}, and serves that stack alone. Give this stack its own: ` +
        'EcsDelta.configure(stack, { handler: EcsDeltaHandler.of(stack) })',
    );
  }
  return [
    handler.node.findChild('Function'),
    managedPolicy(handler, 'Run', 'run', statements.toRun(stack, handler.serviceToken, handler.logGroup.logGroupArn)),
  ];
}

function userPoolPolicies(handler: EcsDeltaHandler, route: CfnResource): CfnResource[] {
  const actions = actionsProperty(route);
  const poolsIn = (value: unknown) => valuesAt(value, 'AuthenticateCognitoConfig.UserPoolArn');
  if (poolsIn(resolvedProperty(route, actions)).length === 0) return [];
  // Resolved last, so that a pool in another stack becomes an import.
  const produce = (context: IResolveContext) =>
    statements.toAuthenticateWith(poolsIn(context.resolve(rawProperty(route, actions))));
  return [ownPolicy(handler, route, 'UserPools', produce)];
}

function copyPolicies(handler: EcsDeltaHandler, { allowDeregisterTaskDefinition }: ServiceOptions): CfnResource[] {
  const stack = Stack.of(handler);
  const find = inlinePolicy(handler, 'FindCopies', statements.toFindCopies(stack));
  if (!allowDeregisterTaskDefinition) return [find];
  return [find, inlinePolicy(handler, 'RetireFailedCopies', statements.toRetireFailedCopies(stack))];
}

function codeDeployPolicies(handler: EcsDeltaHandler, service: CfnResource): CfnResource[] {
  const { stack } = service;
  const controller = controllerOf(service);
  if (controller !== undefined && controller !== 'CODE_DEPLOY') return [];

  const options = rawProperty(service, 'CodeDeploy');
  const named = isPlainObject(options) ? options.ApplicationName : undefined;
  const applications = named === undefined ? applicationsOf(service) : [Token.asString(named)];
  if (applications.length === 0) {
    Annotations.of(service).addWarningV2(
      'ecs-delta-cdk:unknownApplication',
      'EcsDelta: no deployment group in this app has the service, so the handler may not release to it. ' +
        'Give codeDeploy.applicationName and codeDeploy.deploymentGroupName',
    );
  }
  return [
    managedPolicy(handler, 'CodeDeploy', 'find and follow deployments', statements.toFollowCodeDeploy(stack)),
    ...applications.map((application) =>
      sharedPolicy(service, 'Application', application, (id) =>
        inlinePolicy(handler, id, statements.toDeployTo(stack, application)),
      ),
    ),
  ];
}

function tasksPolicy(handler: EcsDeltaHandler, service: CfnResource): CfnResource {
  const taskDefinitions = taskDefinitionsOf(service);
  const hasOwnGrants = handler.role.node.tryFindChild('DefaultPolicy') !== undefined;
  if (taskDefinitions.length === 0 && resolvedProperty(service, 'TaskDefinition') !== undefined && !hasOwnGrants) {
    Annotations.of(service).addWarningV2(
      'ecs-delta-cdk:unknownRoles',
      'EcsDelta: the task definition is not in this app, so the handler may not pass its roles. ' +
        'Grant each with role.grantPassRole(EcsDeltaHandler.of(stack).role)',
    );
  }
  // Read last, since a later aspect may still give the service a role.
  const produce = (context: IResolveContext) => {
    const properties = renderedProperties(service, context);
    const revive = isPlainObject(properties.Rollout) ? properties.Rollout.ReviveTaskDefinition : undefined;
    const registers = properties.KeepLiveImages !== undefined || (Boolean(revive) && revive !== 'false');
    const families = taskDefinitions.map((it) => Token.asString(rawProperty(it, 'Family') ?? '*'));
    return [
      ...statements.toRunTasksWith(rolesOf(properties, taskDefinitions, context)),
      ...(registers ? statements.toRegisterCopies(service.stack, families[0] ? families : ['*']) : []),
    ];
  };
  return ownPolicy(handler, service, 'Tasks', produce);
}

function ownPolicy(handler: EcsDeltaHandler, resource: CfnResource, kind: string, produce: IAnyProducer['produce']) {
  const path = resource.node.path.slice(resource.stack.node.path.length);
  const policy = inlinePolicy(handler, kind + digest(path), Lazy.uncachedAny({ produce }));
  policy.cfnOptions.condition = resource.cfnOptions.condition;
  return policy;
}

/** One policy for all the resources that have this name and the same condition. */
function sharedPolicy(resource: CfnResource, kind: string, name: string, policyWith: (id: string) => CfnResource) {
  const { condition } = resource.cfnOptions;
  // Two stacks may use one logical id, so what the name resolves to does not tell them apart.
  const stacks = referencesIn(resource, name).map(({ target }) => Stack.of(target).node.path);
  const others = stacks.filter((path) => path !== resource.stack.node.path);
  const policy = policyWith(kind + digest(resource.stack.resolve([name, others, condition?.logicalId])));
  policy.cfnOptions.condition = condition;
  return policy;
}

/** A new description replaces the policy, so a renamed cluster's stays until its services have been deleted. */
function managedPolicy(handler: EcsDeltaHandler, id: string, purpose: string, Statement: unknown): CfnResource {
  return (
    (handler.node.tryFindChild(id) as CfnResource | undefined) ??
    new CfnManagedPolicy(handler, id, {
      description: `Lets ecs-delta ${purpose}`,
      roles: [handler.role.roleName],
      policyDocument: { Version: '2012-10-17', Statement },
    })
  );
}

/** For the kinds that a stack has many of: a role takes only ten managed policies. */
function inlinePolicy(handler: EcsDeltaHandler, id: string, Statement: unknown): CfnResource {
  return (
    (handler.node.tryFindChild(id) as CfnResource | undefined) ??
    new CfnPolicy(handler, id, {
      policyName: id,
      roles: [handler.role.roleName],
      policyDocument: { Version: '2012-10-17', Statement },
    })
  );
}

function digest(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 8).toUpperCase();
}
