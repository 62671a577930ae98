// Code as it was written for the first release, commit 31852b7. It has to compile and synthesize unedited.
import { Aspects, CfnOutput, Fn, type IAspect, type Stack, Token } from 'aws-cdk-lib';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import { EcsDelta } from 'ecs-delta-cdk';
import type { CodeDeployOptions, ExternallyManagedProperty, Form, HookOptions, Migration } from 'ecs-delta-cdk';
import type { RolloutOptions, ServiceOptions, SharedOptions, TaskDefinitionOwner } from 'ecs-delta-cdk';

/** What the call sites are applied to. */
export function services(stack: Stack) {
  const rolling = new ecs.CfnService(stack, 'Rolling', { cluster: 'shop', taskDefinition: 'web:1' });
  new CfnOutput(stack, 'Name', { value: rolling.attrName });

  const taskDefinition = new ecs.FargateTaskDefinition(stack, 'Task');
  taskDefinition.addContainer('web', { image: ecs.ContainerImage.fromRegistry('nginx:1.28') });
  const blueGreen = new ecs.FargateService(stack, 'BlueGreen', {
    cluster: new ecs.Cluster(stack, 'Cluster'),
    taskDefinition,
    minHealthyPercent: 100,
    deploymentController: { type: ecs.DeploymentControllerType.CODE_DEPLOY },
  });
  return { rolling, blueGreen };
}

type CallSite = (stack: Stack, built: ReturnType<typeof services>) => void;

const migrating =
  (migration: Migration): CallSite =>
  (stack, { rolling, blueGreen }) => {
    Aspects.of(stack).add(new EcsDelta({ migration }));
    EcsDelta.configure(rolling, { existingServiceName: 'Shop-Rolling-AbC123' });
    EcsDelta.configure(blueGreen, { exclude: true });
  };

export const CALL_SITES: Record<string, CallSite> = {
  'no options': (stack, { blueGreen }) => {
    const aspect: IAspect = new EcsDelta();
    Aspects.of(stack).add(aspect);
    EcsDelta.configure(blueGreen, { taskDefinitionOwner: 'stack' });
  },
  'string literals': (stack) => {
    Aspects.of(stack).add(
      new EcsDelta({
        form: 'registry',
        migration: 'none',
        taskDefinitionOwner: 'pipeline',
        externallyManaged: ['DesiredCount'],
        codeDeploy: { completeOn: 'TRAFFIC_SHIFTED' },
        rollout: { onBusy: 'FAIL', timeoutMinutes: 120 },
      }),
    );
  },
  'options that are `as const`': (stack) => {
    const options = { taskDefinitionOwner: 'stack', externallyManaged: ['DesiredCount'] } as const;
    Aspects.of(stack).add(new EcsDelta(options));
  },
  'every exported type': (stack, { blueGreen }) => {
    const form: Form = 'custom';
    const taskDefinitionOwner: TaskDefinitionOwner = 'stack';
    const hooks: HookOptions = {
      beforeInstall: 'a',
      afterInstall: 'b',
      afterAllowTestTraffic: 'c',
      beforeAllowTraffic: 'd',
      afterAllowTraffic: 'e',
    };
    const codeDeploy: CodeDeployOptions = {
      applicationName: 'shop',
      deploymentGroupName: 'web',
      deploymentConfigName: 'canary',
      hooks,
    };
    const rollout: RolloutOptions = { maxFailedTasks: 0, reviveTaskDefinition: Token.asAny(Fn.importValue('revive')) };
    const shared: SharedOptions = { form, rollout, serviceToken: 'arn:token', externallyManaged: ['DesiredCount'] };
    const externallyManaged: readonly ExternallyManagedProperty[] = shared.externallyManaged ?? [];
    const own: ServiceOptions = { taskDefinitionOwner, codeDeploy, externallyManaged: externallyManaged.slice(1) };
    Aspects.of(stack).add(new EcsDelta(shared));
    EcsDelta.configure(blueGreen, own);
  },
  retain: migrating('retain'),
  adopt: migrating('adopt'),
  own: migrating('own'),
};

// @ts-expect-error A misspelt choice was a compile error, and stays one.
export const MISSPELT: SharedOptions = { form: 'costum' };
