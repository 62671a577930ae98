import { Annotations, CfnResource, type IAspect } from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';
import { isDeepStrictEqual } from 'node:util';
import { convert } from './convert';
import { errorAt } from './errors';
import { migrate } from './migrate';
import { overlay } from './objects';
import type { ServiceOptions, SharedOptions } from './options';
import { protect, routeOptions } from './protect';
import { controllerOf } from './resource';
import { isRoute, routesOf, shiftsTraffic } from './routes';
import { ASPECT_RULE, problemsWith, SERVICE_RULE } from './validate';

// State lives on the constructs, under global symbols, so that two installed copies of this package agree.
const CONFIGURED = Symbol.for('ecs-delta-cdk.configured');
const APPLIED = Symbol.for('ecs-delta-cdk.applied');
type Marked = IConstruct & { [CONFIGURED]?: ServiceOptions; [APPLIED]?: ServiceOptions };

const ROUTE_OPTIONS = ['exclude', 'handler', 'listenerMigration', 'protectListeners', 'serviceToken'];

/**
 * An aspect that moves every ECS service in its scope to ecs-delta.
 */
export class EcsDelta implements IAspect {
  /**
   * Sets options for a service, or for all the services inside a construct. The nearest scope wins, key by key.
   * It also takes a listener or a rule. The aspect must still be added.
   */
  static configure(scope: IConstruct, options: ServiceOptions): void {
    const problems = problemsWith(options, SERVICE_RULE);
    if (problems.length > 0) throw errorAt(scope, problems.join('; '));

    const marked: Marked = scope;
    if (marked[CONFIGURED] === undefined) scope.node.addValidation({ validate: () => unusedOptions(scope) });
    marked[CONFIGURED] = merge(marked[CONFIGURED] ?? {}, options);
  }

  constructor(private readonly options: SharedOptions = {}) {
    const problems = problemsWith(options, ASPECT_RULE);
    if (problems.length > 0) throw new Error(`EcsDelta: ${problems.join('; ')}`);
  }

  visit(node: IConstruct): void {
    if (isRoute(node) && isSingledOut(node)) protectOnce(node, this.layeredFor(node));
    if (!isService(node)) return;
    const options = this.optionsFor(node);

    const marked: Marked = node;
    const applied = marked[APPLIED];
    if (applied !== undefined) {
      if (isDeepStrictEqual(comparable(node, applied), comparable(node, options))) return;
      throw errorAt(node, 'two aspects with different options reach it. Keep one, and vary it with EcsDelta.configure');
    }
    marked[APPLIED] = options;

    if (options.exclude) return;
    if (options.migration !== 'retain') convert(node, options);
    migrate(node, options);
    protectRoutesOf(node, options);
  }

  private layeredFor(resource: CfnResource): ServiceOptions {
    return within(resource.node.scopes, merge({ form: 'custom', migration: 'none' }, this.options));
  }

  private optionsFor(service: CfnResource): ServiceOptions {
    const scopes: Marked[] = service.node.scopes;
    const options = this.layeredFor(service);
    if (options.exclude) return { exclude: true };

    const controller = controllerOf(service);
    if (controller === undefined || controller === 'CODE_DEPLOY') return options;
    // CodeDeploy options meant for many services skip the rolling ones; meant for this one, they are a mistake.
    if (scopes.some((scope) => scope[CONFIGURED]?.codeDeploy && servicesIn(scope).length === 1)) {
      throw errorAt(service, `codeDeploy is set, but its deployment controller is ${controller}, not CODE_DEPLOY`);
    }
    return { ...options, codeDeploy: undefined };
  }
}

function protectRoutesOf(service: CfnResource, options: ServiceOptions): void {
  if (options.protectListeners === undefined && options.listenerMigration !== undefined) {
    throw errorAt(service, 'listenerMigration needs protectListeners: true');
  }
  if (!options.protectListeners || !shiftsTraffic(service)) return;
  const routes = routesOf(service);
  if (routes.length === 0) {
    Annotations.of(service).addWarningV2(
      'ecs-delta-cdk:unknownListeners',
      'EcsDelta: protectListeners found no listener or rule of this service in the app, so none is protected',
    );
  }
  for (const route of routes.filter((it) => !isSingledOut(it))) {
    const ownScopes = route.node.scopes.filter((scope) => !service.node.scopes.includes(scope));
    protectOnce(route, within(ownScopes, options));
  }
}

/** Whether `protectListeners` was given for the route itself, and so holds whichever services use it. */
function isSingledOut(route: CfnResource): boolean {
  const scopes: Marked[] = route.node.scopes;
  return scopes.some((scope) => scope[CONFIGURED]?.protectListeners && servicesIn(scope).length === 0);
}

function protectOnce(route: CfnResource & Marked, options: ServiceOptions): void {
  if (options.exclude || !options.protectListeners) return;
  const own = routeOptions(options);
  const applied = route[APPLIED];
  if (applied === undefined) {
    route[APPLIED] = own;
    protect(route, own);
  } else if (!isDeepStrictEqual(comparable(route, applied), comparable(route, own))) {
    throw errorAt(
      route,
      'it is reached with different handlers or migration steps. ' +
        'Give it its own with EcsDelta.configure(listener, { listenerMigration, serviceToken })',
    );
  }
}

function within(scopes: Marked[], base: ServiceOptions): ServiceOptions {
  return scopes.map((scope) => scope[CONFIGURED]).reduce<ServiceOptions>(merge, base);
}

function merge(base: ServiceOptions, top: ServiceOptions | undefined): ServiceOptions {
  // These are two ways to give one setting, so either one hides both from further out.
  const givesFunction = top?.handler !== undefined || top?.serviceToken !== undefined;
  const kept = givesFunction ? { ...base, handler: undefined, serviceToken: undefined } : base;
  // Another owner hides the images that were named further out.
  const unshares = top?.taskDefinitionOwner !== undefined && top.taskDefinitionOwner !== 'shared';
  return overlay(unshares ? { ...kept, keepLiveImages: undefined } : kept, top) as ServiceOptions;
}

function comparable(service: CfnResource, options: ServiceOptions): unknown {
  return service.stack.resolve({ ...options, handler: options.handler?.node.path });
}

function isService(node: IConstruct): node is CfnResource {
  return CfnResource.isCfnResource(node) && node.cfnResourceType === 'AWS::ECS::Service';
}

function servicesIn(scope: IConstruct): Marked[] {
  return scope.node.findAll().filter(isService);
}

/** Options that took no effect, or the wrong one, must not pass in silence. */
function unusedOptions(scope: Marked): string[] {
  const services = servicesIn(scope);
  if (services.length === 0) return unusedRouteOptions(scope);
  if (services.length > 1 && scope[CONFIGURED]?.existingServiceName !== undefined) {
    return [`EcsDelta: existingServiceName names one service, but this construct holds ${services.length}`];
  }
  if (!scope[CONFIGURED]?.exclude && services.some((service) => service[APPLIED] === undefined)) {
    return ['EcsDelta.configure has no effect without the aspect: Aspects.of(stack).add(new EcsDelta())'];
  }
  return [];
}

function unusedRouteOptions(scope: Marked): string[] {
  const routes: Marked[] = scope.node.findAll().filter(isRoute);
  if (routes.length === 0)
    return ['EcsDelta.configure was given a construct that holds no ECS service, listener or rule'];
  const options = scope[CONFIGURED] ?? {};
  const stray = Object.entries(options).find(([key, value]) => value !== undefined && !ROUTE_OPTIONS.includes(key));
  if (stray) return [`EcsDelta: ${stray[0]} is for services, and this construct holds no ECS service`];
  if (options.exclude || options.protectListeners === false || routes.some((it) => it[APPLIED])) return [];
  return ['EcsDelta.configure has no effect here: it takes the aspect, and protectListeners: true'];
}
