import type { IResolvable } from 'aws-cdk-lib';
import type { EcsDeltaHandler } from './handler/handler';

// jsii knows a list by the name Array and refuses ReadonlyArray, which a caller's `as const` options need.
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
interface Array<Item> extends ReadonlyArray<Item> {}

/** `custom` gives `Custom::EcsService`, and `registry` gives `Delta::ECS::Service`. */
export type Form = 'custom' | 'registry';

/**
 * Who releases new task definition revisions: `cdk deploy`, something outside the stack, or both, with the images
 * coming from outside.
 */
export type TaskDefinitionOwner = 'stack' | 'pipeline' | 'shared';

/** A container whose image a pipeline releases. */
export interface KeptImage {
  readonly containerName: string;
  /**
   * The names of the container's variables that the pipeline sets along with the image.
   * @default - none
   */
  readonly environment?: Array<string>;
}

/**
 * How far a deployed `AWS::ECS::Service` has moved. Deploy `retain`, `adopt` and `own` in that order:
 * CloudFormation refuses a step that comes too early. `none` is for a service that was never native.
 */
export type Migration = 'none' | 'retain' | 'adopt' | 'own';

/** A property that is used at creation and never written afterwards. */
export type ExternallyManagedProperty = 'DesiredCount' | 'TaskDefinition';

/** The point in a deployment at which the stack moves on. */
export type CompleteOn = 'SUCCEEDED' | 'TRAFFIC_SHIFTED';

/** CodeDeploy's lifecycle hooks, each the name or ARN of a Lambda function. */
export interface HookOptions {
  readonly beforeInstall?: string;
  readonly afterInstall?: string;
  readonly afterAllowTestTraffic?: string;
  readonly beforeAllowTraffic?: string;
  readonly afterAllowTraffic?: string;
}

/** How task changes roll out under the CODE_DEPLOY controller. */
export interface CodeDeployOptions {
  /**
   * Give both names or neither.
   * @default - found from the service
   */
  readonly applicationName?: string;
  /**
   * A literal name: the group refers to the service, so a reference to the group would be a cycle.
   * @default - found from the service
   */
  readonly deploymentGroupName?: string;
  /** @default - the group's own */
  readonly deploymentConfigName?: string;
  readonly hooks?: HookOptions;
  /**
   * `TRAFFIC_SHIFTED` does not sit out the wait before the old tasks are terminated.
   * @default 'SUCCEEDED'
   */
  readonly completeOn?: CompleteOn;
}

/** How long to wait for a deployment, and when to give up. */
export interface RolloutOptions {
  /** @default - what the form allows (1 hour custom, 36 hours registry), less time to clean up */
  readonly timeoutMinutes?: number;
  /**
   * Give up after this many new tasks fail; 0 never does.
   * @default - 5 or half the count, whichever is more, on top of those that a circuit breaker has counted
   */
  readonly maxFailedTasks?: number;
  /**
   * `TRAFFIC_SHIFTED` does not sit out ECS's bake time. Under CODE_DEPLOY it means what `codeDeploy.completeOn` does.
   * @default 'SUCCEEDED'
   */
  readonly completeOn?: CompleteOn;
  /**
   * Look up the images, secrets, parameters and log groups before deploying.
   * @default true
   */
  readonly preflight?: boolean | IResolvable;
  /**
   * Whether to `WAIT` or `FAIL` while somebody else's deployment is shifting traffic.
   * @default 'WAIT'
   */
  readonly onBusy?: 'WAIT' | 'FAIL';
  /**
   * Register a copy of an INACTIVE revision that has to be deployed.
   * @default false
   */
  readonly reviveTaskDefinition?: boolean | IResolvable;
}

/** Options that can be given for every service at once, or for one. */
export interface SharedOptions {
  /**
   * `custom` for `Custom::EcsService`, or `registry` for `Delta::ECS::Service`.
   * @default 'custom'
   */
  readonly form?: Form;
  /**
   * The stack's own function, `EcsDeltaHandler.of(stack)`, with which nothing has to be installed.
   * @default - the installed function: see `serviceToken`
   */
  readonly handler?: EcsDeltaHandler;
  /**
   * The ARN of an installed handler's function, for the custom form.
   * @default - the export `ecs-delta-service-token`
   */
  readonly serviceToken?: string;
  /**
   * Required for CODE_DEPLOY services, to which the CDK gives a bare family name that hides new revisions.
   * `stack` refers to the revision instead. `pipeline` makes the task definition externally managed.
   * `shared` deploys the stack's revisions with the running images of `keepLiveImages`, and retains replaced ones.
   */
  readonly taskDefinitionOwner?: TaskDefinitionOwner;
  /** The containers whose images a pipeline releases. Required by `taskDefinitionOwner: 'shared'`, and only for it. */
  readonly keepLiveImages?: Array<KeptImage>;
  /**
   * Lets the bundled handler deregister the revision that it registered for a `shared` service, when the update is
   * rolled back. IAM cannot narrow this permission to a family.
   * @default false
   */
  readonly allowDeregisterTaskDefinition?: boolean;
  /** Given to the aspect, this reaches CODE_DEPLOY services only. */
  readonly codeDeploy?: CodeDeployOptions;
  readonly rollout?: RolloutOptions;
  /** `DesiredCount`, `TaskDefinition` or both: used at creation, and never written afterwards. */
  readonly externallyManaged?: Array<ExternallyManagedProperty>;
  /**
   * For a service that is already deployed: `retain`, then `adopt`, then `own`, one deployment each.
   * @default 'none'
   */
  readonly migration?: Migration;
  /**
   * Also moves the listeners and rules of blue/green services, to `Custom::EcsListener` and `Custom::EcsListenerRule`,
   * so that an edit of one leaves traffic where the last release put it.
   * @default false
   */
  readonly protectListeners?: boolean;
  /**
   * The step for those listeners and rules, if they migrate at another time than their service.
   * @default - the same as `migration`
   */
  readonly listenerMigration?: Migration;
}

/** Options for the services under one construct. They override the aspect's, key by key. */
export interface ServiceOptions extends SharedOptions {
  /**
   * The live service's name, if CloudFormation generated it. Written from the `adopt` step on: setting
   * `serviceName` on the construct any earlier would replace the native service.
   * @default - the name that the `retain` step recorded
   */
  readonly existingServiceName?: string;
  /** Leave the service, listener or rule as it is. */
  readonly exclude?: boolean;
}
