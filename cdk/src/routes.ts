// Finds the listeners and rules whose weights a service's deployments move.
import { CfnResource, Fn, Stage, Token } from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';
import { isDeepStrictEqual } from 'node:util';
import { deploymentGroupsOf, valuesAt } from './handler/needs';
import { referencesIn } from './references';
import { controllerOf, propertyLayers, rawProperty } from './resource';

export const LISTENER = 'AWS::ElasticLoadBalancingV2::Listener';
export const RULE = 'AWS::ElasticLoadBalancingV2::ListenerRule';
const TARGET_GROUP = 'AWS::ElasticLoadBalancingV2::TargetGroup';

/** A route is a listener or a rule. */
export function isRoute(node: IConstruct): node is CfnResource {
  return CfnResource.isCfnResource(node) && [LISTENER, RULE].includes(node.cfnResourceType);
}

export function actionsProperty(route: CfnResource): string {
  return route.cfnResourceType === LISTENER ? 'DefaultActions' : 'Actions';
}

/** The route's load balancer as `app/NAME/ID`, which its own ARN, its listeners' and its rules' all hold. */
export function loadBalancerOf(route: CfnResource): string {
  const parent = Token.asString(
    rawProperty(route, route.cfnResourceType === LISTENER ? 'LoadBalancerArn' : 'ListenerArn'),
  );
  // A rule shares its listener's policy. Going by a listener in another stack would need one more export.
  const listener = referencesIn(route, parent)
    .map(({ target }) => target)
    .filter(isRoute)
    .find(
      (it) => it.stack === route.stack && isDeepStrictEqual(route.stack.resolve(it.ref), route.stack.resolve(parent)),
    );
  if (listener) return loadBalancerOf(listener);
  return [1, 2, 3].map((index) => Fn.select(index, Fn.split('/', parent))).join('/');
}

/** A controller or strategy that only CloudFormation will know counts: it may be one that shifts traffic. */
export function shiftsTraffic(service: CfnResource): boolean {
  const controller = controllerOf(service);
  if (controller !== 'ECS') return controller !== 'EXTERNAL';
  const configuration: unknown = service.stack.resolve(propertyLayers(service, 'DeploymentConfiguration'));
  return (valuesAt(configuration, 'Strategy').at(-1) ?? 'ROLLING') !== 'ROLLING';
}

/** The routes that the service or its deployment groups name, and those that forward to their target groups. */
export function routesOf(service: CfnResource): CfnResource[] {
  const named = [
    ...targetsOf(service, 'LoadBalancers'),
    ...deploymentGroupsOf(service).flatMap((group) => targetsOf(group, 'LoadBalancerInfo')),
  ];
  const groups = named.filter((it) => CfnResource.isCfnResource(it) && it.cfnResourceType === TARGET_GROUP);
  const imported = importedGroups(service, 'LoadBalancers', 'AdvancedConfiguration.AlternateTargetGroupArn');
  const forwardsToService = (route: CfnResource) =>
    targetsOf(route, actionsProperty(route)).some((it) => groups.includes(it)) ||
    (route.stack === service.stack &&
      importedGroups(route, actionsProperty(route), 'ForwardConfig.TargetGroups.TargetGroupArn').some((arn) =>
        imported.some((it) => isDeepStrictEqual(it, arn)),
      ));
  const scope = Stage.of(service) ?? service.stack;
  return scope.node
    .findAll()
    .filter(isRoute)
    .filter((route) => named.includes(route) || forwardsToService(route));
}

function targetsOf(resource: CfnResource, property: string): IConstruct[] {
  return referencesIn(resource, propertyLayers(resource, property)).map(({ target }) => target);
}

/** Target groups that are not in the app have no construct, so their ARNs are compared as they are written. */
function importedGroups(resource: CfnResource, property: string, otherPath: string): unknown[] {
  const items = (resource.stack.resolve(propertyLayers(resource, property)) as unknown[]).flat();
  // A Ref to a group would be ambiguous: two stacks may use one logical id.
  const inApp = referencesIn(resource, propertyLayers(resource, property))
    .filter(({ target }) => CfnResource.isCfnResource(target))
    .map((reference): unknown => resource.stack.resolve(reference));
  return ['TargetGroupArn', otherPath]
    .flatMap((path) => valuesAt(items, path))
    .filter((arn) => !inApp.some((it) => isDeepStrictEqual(it, arn)));
}
