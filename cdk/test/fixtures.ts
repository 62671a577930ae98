import { App, Aspects, CfnWaitConditionHandle, Stack, Stage } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import * as codedeploy from 'aws-cdk-lib/aws-codedeploy';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import * as elbv2 from 'aws-cdk-lib/aws-elasticloadbalancingv2';
import type { Construct, IConstruct } from 'constructs';
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { EcsDelta, type SharedOptions } from '../src';

export const NATIVE = 'AWS::ECS::Service';
export const CUSTOM = 'Custom::EcsService';
export const REGISTRY = 'Delta::ECS::Service';
export const DEFAULT_TOKEN = { 'Fn::ImportValue': 'ecs-delta-service-token' };
export const FORMS = [
  { form: 'custom', type: CUSTOM, extra: { ServiceToken: DEFAULT_TOKEN } },
  { form: 'registry', type: REGISTRY, extra: {} },
] as const;

export interface Resource {
  Type: string;
  Properties: Record<string, unknown>;
  Condition?: string;
  DependsOn?: string[];
  DeletionPolicy?: string;
  UpdateReplacePolicy?: string;
}

export interface Synthesized {
  Resources: Record<string, Resource>;
  Outputs?: Record<string, { Value: unknown; Export?: { Name: string } }>;
}

// The CDK's template validation takes seconds to load and only warns. The one test that makes it strict turns it on.
process.env.CDK_VALIDATION = 'false';
// The oldest aws-cdk-lib warns of a deprecated property that it sets itself.
process.env.JSII_DEPRECATED = 'quiet';

const scratch = mkdtempSync(join(tmpdir(), 'ecs-delta-cdk-'));
process.on('exit', () => {
  rmSync(scratch, { recursive: true, force: true });
});

export function scratchFolder(): string {
  return mkdtempSync(join(scratch, 'test-'));
}

export function newStack(context: Record<string, unknown> = {}): Stack {
  return new Stack(new App({ context, outdir: scratchFolder() }), 'Shop');
}

/** Another stack of the same app. It holds a resource because the CDK's validation wants one. */
export function siblingOf(stack: Stack, id = 'Monitor'): Stack {
  const sibling = new Stack(Stage.of(stack), id);
  new CfnWaitConditionHandle(sibling, 'Placeholder');
  return sibling;
}

export function addAspect(scope: IConstruct, options?: SharedOptions): void {
  Aspects.of(scope).add(new EcsDelta(options));
}

/** Synthesizes the stack. `Template.fromStack` also throws on a dependency cycle. */
export function synth(stack: Stack): Synthesized {
  return Template.fromStack(stack).toJSON() as Synthesized;
}

/** The one resource of this type, with its logical id. */
export function only(template: Synthesized, type: string): Resource & { id: string } {
  const found = Object.entries(template.Resources).filter(([, resource]) => resource.Type === type);
  const [first] = found;
  assert.ok(first && found.length === 1, `expected one ${type}, found ${found.length}`);
  return { ...first[1], id: first[0] };
}

export function l1(scope: Construct, props: ecs.CfnServiceProps = {}, id = 'Web'): ecs.CfnService {
  return new ecs.CfnService(scope, id, { cluster: 'shop', taskDefinition: 'web:1', ...props });
}

export function cfnOf(service: ecs.BaseService): ecs.CfnService {
  return service.node.defaultChild as ecs.CfnService;
}

export function newCluster(scope: Construct, id = 'Cluster'): ecs.Cluster {
  return new ecs.Cluster(scope, id, { vpc: new ec2.Vpc(scope, `${id}Vpc`, { maxAzs: 2, natGateways: 1 }) });
}

export function fargate(scope: Construct, props: Partial<ecs.FargateServiceProps> = {}, id = 'Web') {
  const taskDefinition = new ecs.FargateTaskDefinition(scope, `${id}Task`);
  taskDefinition.addContainer('web', {
    image: ecs.ContainerImage.fromRegistry('nginx:1.28'),
    portMappings: [{ containerPort: 80 }],
  });
  const cluster = props.cluster ?? newCluster(scope, `${id}Cluster`);
  return new ecs.FargateService(scope, id, { cluster, taskDefinition, minHealthyPercent: 100, ...props });
}

/** A CODE_DEPLOY service with its load balancer, deployment group and autoscaling. */
export function blueGreen(scope: Construct, props: Partial<ecs.FargateServiceProps> = {}) {
  const service = fargate(scope, {
    deploymentController: { type: ecs.DeploymentControllerType.CODE_DEPLOY },
    ...props,
  });
  const { vpc } = service.cluster;
  const listener = new elbv2.ApplicationLoadBalancer(scope, 'Balancer', { vpc }).addListener('Http', { port: 80 });
  const group = new codedeploy.EcsDeploymentGroup(scope, 'Group', {
    service,
    blueGreenDeploymentConfig: {
      listener,
      blueTargetGroup: listener.addTargets('Blue', { port: 80, targets: [service] }),
      greenTargetGroup: new elbv2.ApplicationTargetGroup(scope, 'Green', {
        vpc,
        port: 80,
        targetType: elbv2.TargetType.IP,
      }),
    },
  });
  service.autoScaleTaskCount({ maxCapacity: 9 }).scaleOnCpuUtilization('Cpu', { targetUtilizationPercent: 50 });
  return { service, group };
}

/** Builds a stack, adds the aspect and synthesizes it. */
export function converted(build: (stack: Stack) => unknown, options?: SharedOptions): Synthesized {
  const stack = newStack();
  build(stack);
  addAspect(stack, options);
  return synth(stack);
}

/** The same stack without the aspect: what every conversion is compared with. */
export function native(build: (stack: Stack) => unknown): Synthesized {
  const stack = newStack();
  build(stack);
  return synth(stack);
}

/** The template with its one native service retyped and given `properties`, and nothing else changed. */
export function retyped(template: Synthesized, type: string, properties: object): Synthesized {
  const { id, ...service } = only(template, NATIVE);
  const changed = { ...service, Type: type, Properties: { ...service.Properties, ...properties } };
  return { ...template, Resources: { ...template.Resources, [id]: changed } };
}
