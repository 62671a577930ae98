import { CfnResource, type IAspect } from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';
import { isDeepStrictEqual } from 'node:util';
import { convert } from './convert';
import { errorAt } from './errors';
import { migrate } from './migrate';
import { overlay } from './objects';
import type { ServiceOptions, SharedOptions } from './options';
import { controllerOf } from './resource';
import { ASPECT_RULE, problemsWith, SERVICE_RULE } from './validate';

// State lives on the constructs, under global symbols, so that two installed copies of this package agree.
const CONFIGURED = Symbol.for('ecs-delta-cdk.configured');
const APPLIED = Symbol.for('ecs-delta-cdk.applied');
type Marked = IConstruct & { [CONFIGURED]?: ServiceOptions; [APPLIED]?: ServiceOptions };

/**
 * An aspect that moves every ECS service in its scope to ecs-delta.
 */
export class EcsDelta implements IAspect {
  /**
   * Sets options for a service, or for all the services inside a construct. The nearest scope wins, key by key.
   * The aspect must still be added.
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
  }

  private optionsFor(service: CfnResource): ServiceOptions {
    const scopes: Marked[] = service.node.scopes;
    const layers = [{ form: 'custom', migration: 'none' } as const, this.options, ...scopes.map((s) => s[CONFIGURED])];
    const options = layers.reduce<ServiceOptions>(merge, {});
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
  if (services.length === 0) return ['EcsDelta.configure was given a construct that holds no ECS service'];
  if (services.length > 1 && scope[CONFIGURED]?.existingServiceName !== undefined) {
    return [`EcsDelta: existingServiceName names one service, but this construct holds ${services.length}`];
  }
  if (!scope[CONFIGURED]?.exclude && services.some((service) => service[APPLIED] === undefined)) {
    return ['EcsDelta.configure has no effect without the aspect: Aspects.of(stack).add(new EcsDelta())'];
  }
  return [];
}
