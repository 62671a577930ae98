// Writes one stack at each point of a migration, into cdk.out/STEP. CloudFormation generates the service's name.
const { App, Aspects, CfnOutput, Stack, aws_ecs: ecs } = require('aws-cdk-lib');
const { EcsDelta, EcsDeltaHandler } = require('ecs-delta-cdk');

for (const step of ['native', 'retain', 'adopt', 'own', 'removed']) {
  const app = new App({ outdir: `cdk.out/${step}` });
  const stack = new Stack(app, 'Shop');
  const task = new ecs.CfnTaskDefinition(stack, 'Task', {
    family: 'web',
    containerDefinitions: [{ name: 'web', image: 'nginx:1.28', memory: 128 }],
  });
  const cluster = new ecs.CfnCluster(stack, 'Cluster');
  const service = new ecs.CfnService(stack, 'Web', { cluster: cluster.ref, taskDefinition: task.ref, desiredCount: 2 });
  new CfnOutput(stack, 'ServiceArn', { value: service.ref });

  if (step === 'removed') service.overrideLogicalId('WebDelta');
  if (step !== 'native') {
    const migration = step === 'removed' ? undefined : step;
    Aspects.of(stack).add(new EcsDelta({ handler: EcsDeltaHandler.of(stack), migration }));
  }
  app.synth();
}
