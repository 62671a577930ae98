AWSTemplateFormatVersion: "2010-09-09"
Description: A service whose task definition is this template's, and whose image is a pipeline's.

Parameters:
  VpcId:
    Type: AWS::EC2::VPC::Id
  Subnets:
    Description: Public subnets of that VPC, in at least two zones.
    Type: List<AWS::EC2::Subnet::Id>
  Memory:
    Description: A change is deployed with the image that the pipeline last released.
    Type: String
    AllowedValues: ["512", "1024", "2048"]
    Default: "512"

Resources:
  Service:
    Type: Custom::EcsService
    Properties:
      ServiceToken: !ImportValue ecs-delta-service-token
      Cluster: !Ref Cluster
      TaskDefinition: !Ref TaskDefinition
      KeepLiveImages:
        - ContainerName: app
          Environment: [GIT_HASH]
      DesiredCount: 2
      LaunchType: FARGATE
      # The breaker ends a pipeline's bad release, which a stack update would otherwise wait for.
      DeploymentConfiguration:
        DeploymentCircuitBreaker: {Enable: true, Rollback: true}
      NetworkConfiguration:
        AwsvpcConfiguration:
          Subnets: !Ref Subnets
          SecurityGroups: [!GetAtt TaskSecurityGroup.GroupId]
          AssignPublicIp: ENABLED

  Cluster:
    Type: AWS::ECS::Cluster

  TaskDefinition:
    Type: AWS::ECS::TaskDefinition
    # A replaced revision may be the live one, which a rollback needs.
    UpdateReplacePolicy: Retain
    DeletionPolicy: Delete
    Properties:
      Family: !Ref AWS::StackName
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      Cpu: "256"
      Memory: !Ref Memory
      ExecutionRoleArn: !GetAtt ExecutionRole.Arn
      ContainerDefinitions:
        - Name: app
          # These two run until the pipeline's first release.
          Image: nginx:1.28
          Environment:
            - {Name: GIT_HASH, Value: none}
          LogConfiguration:
            LogDriver: awslogs
            Options:
              awslogs-group: !Ref Logs
              awslogs-region: !Ref AWS::Region
              awslogs-stream-prefix: app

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

  TaskSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Outbound traffic only
      VpcId: !Ref VpcId

Outputs:
  ServiceArn:
    Value: !Ref Service
  ClusterName:
    Value: !Ref Cluster
  ServiceName:
    Value: !GetAtt Service.Name
  ExecutionRoleArn:
    Value: !GetAtt ExecutionRole.Arn
