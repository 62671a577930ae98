AWSTemplateFormatVersion: "2010-09-09"
Description: An autoscaled Fargate service whose releases go out as CodeDeploy canaries, behind a smoke test.

Parameters:
  VpcId:
    Type: AWS::EC2::VPC::Id
  Subnets:
    Description: Public subnets of that VPC, in at least two zones.
    Type: List<AWS::EC2::Subnet::Id>
  Image:
    Description: A public image that serves HTTP on port 80. Change it to roll out a release.
    Type: String
    Default: nginx:1.28

Resources:
  Service:
    Type: Custom::EcsService
    # ECS refuses a target group that no load balancer uses yet.
    DependsOn: [Listener, TestListener]
    Properties:
      ServiceToken: !ImportValue ecs-delta-service-token
      Cluster: !Ref Cluster
      TaskDefinition: !Ref TaskDefinition
      DesiredCount: 2
      LaunchType: FARGATE
      DeploymentController: {Type: CODE_DEPLOY}
      LoadBalancers:
        - TargetGroupArn: !Ref Blue
          ContainerName: web
          ContainerPort: 80
      NetworkConfiguration:
        AwsvpcConfiguration:
          Subnets: !Ref Subnets
          SecurityGroups: [!GetAtt TaskSecurityGroup.GroupId]
          AssignPublicIp: ENABLED
      # The count above is only where the service starts: the autoscaler owns it afterwards.
      ExternallyManaged: [DesiredCount]
      CodeDeploy:
        ApplicationName: !Ref Application
        # A literal, since the group refers to the service and a Ref would be a cycle.
        DeploymentGroupName: web
        Hooks:
          BeforeAllowTraffic: !GetAtt SmokeTest.Arn

  Cluster:
    Type: AWS::ECS::Cluster

  TaskDefinition:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: !Ref AWS::StackName
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      Cpu: "256"
      Memory: "512"
      ExecutionRoleArn: !GetAtt ExecutionRole.Arn
      ContainerDefinitions:
        - Name: web
          Image: !Ref Image
          PortMappings: [{ContainerPort: 80}]
          LogConfiguration:
            LogDriver: awslogs
            Options:
              awslogs-group: !Ref Logs
              awslogs-region: !Ref AWS::Region
              awslogs-stream-prefix: web

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 7

  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ecs-tasks.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonECSTaskExecutionRolePolicy

  Application:
    Type: AWS::CodeDeploy::Application
    Properties:
      ComputePlatform: ECS

  DeploymentGroup:
    Type: AWS::CodeDeploy::DeploymentGroup
    Properties:
      ApplicationName: !Ref Application
      DeploymentGroupName: web
      ServiceRoleArn: !GetAtt CodeDeployRole.Arn
      DeploymentConfigName: CodeDeployDefault.ECSCanary10Percent5Minutes
      DeploymentStyle: {DeploymentType: BLUE_GREEN, DeploymentOption: WITH_TRAFFIC_CONTROL}
      BlueGreenDeploymentConfiguration:
        DeploymentReadyOption: {ActionOnTimeout: CONTINUE_DEPLOYMENT}
        # A custom resource has an hour. Keep this wait plus the canary under 55 minutes, or give the
        # service `CodeDeploy: {CompleteOn: TRAFFIC_SHIFTED}`.
        TerminateBlueInstancesOnDeploymentSuccess: {Action: TERMINATE, TerminationWaitTimeInMinutes: 5}
      AutoRollbackConfiguration:
        Enabled: true
        Events: [DEPLOYMENT_FAILURE, DEPLOYMENT_STOP_ON_REQUEST]
      ECSServices:
        - ClusterName: !Ref Cluster
          ServiceName: !GetAtt Service.Name
      LoadBalancerInfo:
        TargetGroupPairInfoList:
          - TargetGroups:
              - Name: !GetAtt Blue.TargetGroupName
              - Name: !GetAtt Green.TargetGroupName
            ProdTrafficRoute: {ListenerArns: [!Ref Listener]}
            TestTrafficRoute: {ListenerArns: [!Ref TestListener]}

  # This role decides which roles a release may run with and which hooks it may call. The managed policy
  # AWSCodeDeployRoleForECS would allow any.
  CodeDeployRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: codedeploy.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: deploy
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - cloudwatch:DescribeAlarms
                  - ecs:CreateTaskSet
                  - ecs:DeleteTaskSet
                  - ecs:DescribeServices
                  - ecs:UpdateServicePrimaryTaskSet
                  - elasticloadbalancing:DescribeListeners
                  - elasticloadbalancing:DescribeRules
                  - elasticloadbalancing:DescribeTargetGroups
                  - elasticloadbalancing:ModifyListener
                  - elasticloadbalancing:ModifyRule
                Resource: "*"
              # If the task definition gains a task role, add it here.
              - Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt ExecutionRole.Arn
                Condition:
                  StringEquals: {iam:PassedToService: ecs-tasks.amazonaws.com}
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt SmokeTest.Arn

  SmokeTest:
    Type: AWS::Lambda::Function
    Properties:
      Description: Fails the deployment unless the new tasks answer on the test listener
      Runtime: python3.13
      Handler: index.handler
      Timeout: 60
      Role: !GetAtt SmokeTestRole.Arn
      LoggingConfig: {LogGroup: !Ref Logs}
      Environment:
        Variables:
          URL: !Sub http://${LoadBalancer.DNSName}:8080/
      Code:
        ZipFile: |
          import os
          import urllib.request

          import boto3


          def handler(event, _context):
              try:
                  urllib.request.urlopen(os.environ["URL"], timeout=20).close()
                  status = "Succeeded"
              except Exception as error:  # Unless it hears from us, CodeDeploy waits for an hour.
                  print(f"smoke test failed: {error}")
                  status = "Failed"
              boto3.client("codedeploy").put_lifecycle_event_hook_execution_status(
                  deploymentId=event["DeploymentId"],
                  lifecycleEventHookExecutionId=event["LifecycleEventHookExecutionId"],
                  status=status,
              )

  SmokeTestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: report
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: codedeploy:PutLifecycleEventHookExecutionStatus
                Resource: !Sub arn:${AWS::Partition}:codedeploy:${AWS::Region}:${AWS::AccountId}:deploymentgroup:${Application}/web
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn

  ScalableTarget:
    Type: AWS::ApplicationAutoScaling::ScalableTarget
    Properties:
      ServiceNamespace: ecs
      ScalableDimension: ecs:service:DesiredCount
      ResourceId: !Sub service/${Cluster}/${Service.Name}
      MinCapacity: 2
      MaxCapacity: 10

  ScalingPolicy:
    Type: AWS::ApplicationAutoScaling::ScalingPolicy
    Properties:
      PolicyName: cpu
      PolicyType: TargetTrackingScaling
      ScalingTargetId: !Ref ScalableTarget
      TargetTrackingScalingPolicyConfiguration:
        PredefinedMetricSpecification: {PredefinedMetricType: ECSServiceAverageCPUUtilization}
        TargetValue: 60

  LoadBalancer:
    Type: AWS::ElasticLoadBalancingV2::LoadBalancer
    Properties:
      # The installer's LoadBalancerNames has to cover this.
      Name: !Ref AWS::StackName
      Subnets: !Ref Subnets
      SecurityGroups: [!GetAtt LoadBalancerSecurityGroup.GroupId]

  # CodeDeploy moves listeners between Blue and Green. Blue is only where they start: an edit here leaves
  # traffic where it is.
  Listener:
    Type: Custom::EcsListener
    Properties:
      ServiceToken: !ImportValue ecs-delta-service-token
      LoadBalancerArn: !Ref LoadBalancer
      Protocol: HTTP
      Port: 80
      DefaultActions: [{Type: forward, TargetGroupArn: !Ref Blue}]

  TestListener:
    Type: Custom::EcsListener
    Properties:
      ServiceToken: !ImportValue ecs-delta-service-token
      LoadBalancerArn: !Ref LoadBalancer
      Protocol: HTTP
      Port: 8080
      DefaultActions: [{Type: forward, TargetGroupArn: !Ref Blue}]

  Blue:
    Type: AWS::ElasticLoadBalancingV2::TargetGroup
    Properties:
      VpcId: !Ref VpcId
      TargetType: ip
      Protocol: HTTP
      Port: 80

  Green:
    Type: AWS::ElasticLoadBalancingV2::TargetGroup
    Properties:
      VpcId: !Ref VpcId
      TargetType: ip
      Protocol: HTTP
      Port: 80

  LoadBalancerSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: HTTP from anywhere
      VpcId: !Ref VpcId
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 80, ToPort: 80, CidrIp: 0.0.0.0/0}
        # Open because the hook runs outside the VPC. In production, keep the test port private.
        - {IpProtocol: tcp, FromPort: 8080, ToPort: 8080, CidrIp: 0.0.0.0/0}

  TaskSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: HTTP from the load balancer
      VpcId: !Ref VpcId
      SecurityGroupIngress:
        - IpProtocol: tcp
          FromPort: 80
          ToPort: 80
          SourceSecurityGroupId: !GetAtt LoadBalancerSecurityGroup.GroupId

Outputs:
  ServiceArn:
    Value: !Ref Service
  ServiceName:
    Value: !GetAtt Service.Name
  Url:
    Value: !Sub http://${LoadBalancer.DNSName}
