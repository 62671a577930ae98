// Writes a CODE_DEPLOY shop before and after each step of docs/leaving-code-deploy.md, into cdk.out/ROUTE-LIVE-STEP.
// The test makes page.js from that page's code. The steps that the page gives in words are here.
const { App, Aspects, Duration, Stack } = require('aws-cdk-lib');
const codedeploy = require('aws-cdk-lib/aws-codedeploy');
const ec2 = require('aws-cdk-lib/aws-ec2');
const ecs = require('aws-cdk-lib/aws-ecs');
const elbv2 = require('aws-cdk-lib/aws-elasticloadbalancingv2');
const { EcsDelta, EcsDeltaHandler } = require('ecs-delta-cdk');
const page = require('./page');

const [MOVE, NO_GROUP, NO_CONTROLLER] = [3, 4, 5];

// Between them, the routes have both forms, both handlers, every owner, and native and protected listeners.
const ROUTES = {
  listener(stack, service, vpc) {
    const listener = new elbv2.ApplicationLoadBalancer(stack, 'Balancer', { vpc }).addListener('Route', { port: 80 });
    const blue = listener.addTargets('Blue', { port: 80, targets: [service] });
    const green = new elbv2.ApplicationTargetGroup(stack, 'Green', { vpc, port: 80, targetType: 'ip' });
    const options = { taskDefinitionOwner: 'stack', protectListeners: true, handler: EcsDeltaHandler.of(stack) };
    return { listener, blue, green, options };
  },
  rule(stack, service, vpc) {
    const listener = new elbv2.ApplicationLoadBalancer(stack, 'Balancer', { vpc }).addListener('Http', {
      port: 80,
      defaultAction: elbv2.ListenerAction.fixedResponse(404),
    });
    const [blue, green] = ['Blue', 'Green'].map(
      (id) => new elbv2.ApplicationTargetGroup(stack, id, { vpc, port: 80, targetType: 'ip' }),
    );
    const conditions = [elbv2.ListenerCondition.pathPatterns(['/*'])];
    const props = { listener, priority: 1, conditions, targetGroups: [blue] };
    const rule = new elbv2.ApplicationListenerRule(stack, 'Route', props);
    blue.addTarget(service);
    const keepLiveImages = [{ containerName: 'app' }];
    const options = { taskDefinitionOwner: 'shared', keepLiveImages, protectListeners: true, form: 'registry' };
    return { listener, rule, blue, green, options };
  },
  network(stack, service, vpc) {
    const listener = new elbv2.NetworkLoadBalancer(stack, 'Balancer', { vpc }).addListener('Route', { port: 80 });
    const blue = listener.addTargets('Blue', { port: 80, targets: [service] });
    const green = new elbv2.NetworkTargetGroup(stack, 'Green', { vpc, port: 80, targetType: 'ip' });
    return { listener, blue, green, options: { taskDefinitionOwner: 'pipeline' } };
  },
};

function synth(route, liveName, step) {
  const context = { 'aws:cdk:disable-asset-staging': true };
  const app = new App({ outdir: `cdk.out/${route}-${liveName}-${step}`, context, stackTraces: false });
  const stack = new Stack(app, 'Shop');
  const vpc = ec2.Vpc.fromVpcAttributes(stack, 'Vpc', {
    vpcId: 'vpc-0123abcd',
    availabilityZones: ['us-east-1a', 'us-east-1b'],
    privateSubnetIds: ['subnet-0123abcd', 'subnet-4567abcd'],
  });
  const taskDefinition = new ecs.FargateTaskDefinition(stack, 'Task', { family: 'web' });
  const image = ecs.ContainerImage.fromRegistry('nginx:1.28');
  taskDefinition.addContainer('app', { image, portMappings: [{ containerPort: 80 }] });
  const service = new ecs.FargateService(stack, 'Web', {
    cluster: new ecs.Cluster(stack, 'Cluster', { vpc }),
    taskDefinition,
    deploymentController: step < NO_CONTROLLER ? { type: 'CODE_DEPLOY' } : undefined,
  });
  const { listener, rule, blue, green, options } = ROUTES[route](stack, service, vpc);
  if (step < NO_GROUP) {
    const terminationWaitTime = Duration.minutes(5);
    new codedeploy.EcsDeploymentGroup(stack, 'Group', {
      service,
      deploymentConfig: route === 'network' ? undefined : codedeploy.EcsDeploymentConfig.CANARY_10PERCENT_5MINUTES,
      blueGreenDeploymentConfig: { listener, blueTargetGroup: blue, greenTargetGroup: green, terminationWaitTime },
    });
  }
  const [live, idle] = liveName === 'blue' ? [blue, green] : [green, blue];
  page[route].call(stack, step, { service, listener, rule, live, idle });
  const completeOn = { [step < MOVE ? 'codeDeploy' : 'rollout']: { completeOn: 'TRAFFIC_SHIFTED' } };
  Aspects.of(stack).add(new EcsDelta({ ...options, ...completeOn }));
  app.synth();
}

for (const route of Object.keys(ROUTES)) {
  for (const live of ['blue', 'green']) {
    for (let step = 0; step <= NO_CONTROLLER; step++) synth(route, live, step);
  }
}
