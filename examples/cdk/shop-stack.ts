import { CfnOutput, Duration, RemovalPolicy, Stack, type StackProps } from 'aws-cdk-lib';
import * as codedeploy from 'aws-cdk-lib/aws-codedeploy';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import * as elbv2 from 'aws-cdk-lib/aws-elasticloadbalancingv2';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as logs from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';

const PORT = 80;

export interface ShopStackProps extends StackProps {
  /** A public image that serves HTTP on port 80. */
  readonly image: string;
}

/** An ordinary blue/green service. Nothing here knows about ecs-delta: app.ts adds it. */
export class ShopStack extends Stack {
  constructor(scope: Construct, id: string, props: ShopStackProps) {
    super(scope, id, props);

    // Public subnets alone spare the example a NAT gateway.
    const vpc = new ec2.Vpc(this, 'Vpc', {
      maxAzs: 2,
      subnetConfiguration: [{ name: 'Public', subnetType: ec2.SubnetType.PUBLIC }],
    });
    const cluster = new ecs.Cluster(this, 'Cluster', { vpc });

    const logGroup = new logs.LogGroup(this, 'Logs', {
      retention: logs.RetentionDays.ONE_WEEK,
      removalPolicy: RemovalPolicy.DESTROY,
    });
    const taskDefinition = new ecs.FargateTaskDefinition(this, 'Task');
    taskDefinition.addContainer('web', {
      image: ecs.ContainerImage.fromRegistry(props.image),
      portMappings: [{ containerPort: PORT }],
      logging: ecs.LogDrivers.awsLogs({ streamPrefix: 'web', logGroup }),
    });

    const service = new ecs.FargateService(this, 'Service', {
      cluster,
      taskDefinition,
      desiredCount: 2,
      minHealthyPercent: 100,
      assignPublicIp: true,
      deploymentController: { type: ecs.DeploymentControllerType.CODE_DEPLOY },
    });
    service
      .autoScaleTaskCount({ minCapacity: 2, maxCapacity: 6 })
      .scaleOnCpuUtilization('Cpu', { targetUtilizationPercent: 60 });

    const targetGroup = (name: string) =>
      new elbv2.ApplicationTargetGroup(this, name, {
        vpc,
        port: PORT,
        targetType: elbv2.TargetType.IP,
        deregistrationDelay: Duration.seconds(30),
      });
    const blue = targetGroup('Blue');
    const green = targetGroup('Green');
    const balancer = new elbv2.ApplicationLoadBalancer(this, 'Balancer', {
      vpc,
      internetFacing: true,
      loadBalancerName: this.stackName,
    });
    const listener = balancer.addListener('Http', { port: PORT, defaultTargetGroups: [blue] });
    service.attachToApplicationTargetGroup(blue);

    // The custom form must answer within an hour. Keep the canary plus the termination wait under
    // 55 minutes, or give the aspect `codeDeploy: { completeOn: 'TRAFFIC_SHIFTED' }`.
    const group = new codedeploy.EcsDeploymentGroup(this, 'Group', {
      service,
      deploymentConfig: codedeploy.EcsDeploymentConfig.CANARY_10PERCENT_5MINUTES,
      blueGreenDeploymentConfig: {
        blueTargetGroup: blue,
        greenTargetGroup: green,
        listener,
        terminationWaitTime: Duration.minutes(5),
      },
      autoRollback: { failedDeployment: true, stoppedDeployment: true },
    });
    narrowRole(group, taskDefinition);

    new CfnOutput(this, 'Url', { value: `http://${balancer.loadBalancerDnsName}` });
    new CfnOutput(this, 'ClusterName', { value: cluster.clusterName });
    new CfnOutput(this, 'ServiceName', { value: service.serviceName });
    new CfnOutput(this, 'ApplicationName', { value: group.application.applicationName });
    new CfnOutput(this, 'DeploymentGroupName', { value: group.deploymentGroupName });
  }
}

/**
 * The group's role decides which roles a release may run with and which hooks it may call. The CDK gives it the
 * managed policy AWSCodeDeployRoleForECS, which allows any. A hook would need `hook.grantInvoke(group.role)`.
 */
function narrowRole(group: codedeploy.EcsDeploymentGroup, taskDefinition: ecs.TaskDefinition): void {
  const deploy = new iam.PolicyStatement({
    actions: [
      'cloudwatch:DescribeAlarms',
      'ecs:CreateTaskSet',
      'ecs:DeleteTaskSet',
      'ecs:DescribeServices',
      'ecs:UpdateServicePrimaryTaskSet',
      'elasticloadbalancing:DescribeListeners',
      'elasticloadbalancing:DescribeRules',
      'elasticloadbalancing:DescribeTargetGroups',
      'elasticloadbalancing:ModifyListener',
      'elasticloadbalancing:ModifyRule',
    ],
    resources: ['*'],
  });
  const passRoles = new iam.PolicyStatement({
    actions: ['iam:PassRole'],
    resources: [taskDefinition.taskRole.roleArn, taskDefinition.obtainExecutionRole().roleArn],
    conditions: { StringEquals: { 'iam:PassedToService': 'ecs-tasks.amazonaws.com' } },
  });
  const policyDocument = new iam.PolicyDocument({ statements: [deploy, passRoles] });

  const role = group.role.node.defaultChild as iam.CfnRole;
  role.managedPolicyArns = undefined;
  role.policies = [{ policyName: 'deploy', policyDocument }];
}
