AWSTemplateFormatVersion: "2010-09-09"
Description: Installs ecs-delta (Custom::EcsService, Delta::ECS::Service or both) in one account and Region.

Metadata:
  cfn-lint:
    config:
      # `sam deploy` and `ecs-delta install` upload the zips, and put their addresses in place of the paths.
      ignore_checks: [W3002]

Parameters:
  Forms:
    Description: Install the custom resource's function, register the type, or both.
    Type: String
    AllowedValues: [both, custom, registry]
    Default: both
  PassableRoleArns:
    Description: >-
      Roles that services may use (task, execution and infrastructure roles), such as
      arn:PARTITION:iam::ACCOUNT:role/shop-*. With none, only services that use no role can be deployed.
    Type: CommaDelimitedList
    AllowedPattern: ^(arn:[a-z-]+:iam::\d{12}:role/\S+)?$
    ConstraintDescription: must be role ARNs, in which only the path and name may have wildcards
    Default: ""
  Clusters:
    Description: Names of the clusters whose services may be managed. A name may have wildcards.
    Type: CommaDelimitedList
    AllowedPattern: ^[\w*?-]+$
    ConstraintDescription: must be cluster names, not ARNs
    Default: "*"
  CodeDeployApplications:
    Description: Names of the CodeDeploy applications that may be deployed to. A name may have wildcards.
    Type: CommaDelimitedList
    AllowedPattern: ^[\w+=.@*?-]+$
    ConstraintDescription: must be application names, not ARNs
    Default: "*"
  LoadBalancerNames:
    Description: >-
      Names of the load balancers on which Custom::EcsListener and Custom::EcsListenerRule may write. A name may have
      wildcards. With none, neither type can be used.
    Type: CommaDelimitedList
    AllowedPattern: ^[A-Za-z0-9*?-]*$
    ConstraintDescription: must be load balancer names, not ARNs
    Default: ""
  UserPoolArns:
    Description: >-
      Cognito user pools that those listeners and rules may name in an authenticate-cognito action. The permission
      that this takes also reads the secrets of the pools' clients.
    Type: CommaDelimitedList
    AllowedPattern: ^(arn:[a-z-]+:cognito-idp:[a-z0-9-]+:\d{12}:userpool/[\w*?-]+)?$
    ConstraintDescription: must be user pool ARNs, in which only the id may have wildcards
    Default: ""
  AllowRegisterTaskDefinition:
    Description: Grant ecs:RegisterTaskDefinition, which KeepLiveImages and Rollout.ReviveTaskDefinition need.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  AllowDeregisterTaskDefinition:
    Description: >-
      Grant ecs:DeregisterTaskDefinition, so that a rollback retires the revision that KeepLiveImages had registered.
      IAM cannot narrow it to a family.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  LogRetentionDays:
    Description: How long the handler's logs are kept.
    Type: Number
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Default: 90
  FunctionName:
    Description: The function's name, and so the ServiceToken. Never change it once a stack uses it.
    Type: String
    AllowedPattern: ^[\w-]{1,64}$
    Default: ecs-delta
  ServiceTokenExportName:
    Description: The name under which other stacks import the ServiceToken.
    Type: String
    AllowedPattern: ^[A-Za-z0-9:-]{1,255}$
    Default: ecs-delta-service-token
  PermissionsBoundaryArn:
    Description: A managed policy to set as the permissions boundary of every role.
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:iam::(\d{12}|aws):policy/\S+)?$
    ConstraintDescription: must be a managed policy's ARN
    Default: ""
  RolePath:
    Description: The IAM path of every role. Changing it replaces the roles.
    Type: String
    AllowedPattern: ^/([!-~]+/)?$
    ConstraintDescription: must begin and end with /
    Default: /
  LogKmsKeyArn:
    Description: A KMS key that encrypts the handler's logs. Its policy must admit CloudWatch Logs.
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[\w-]+)?$
    ConstraintDescription: must be a key's ARN, not an alias
    Default: ""

Conditions:
  Custom: !Not [!Equals [!Ref Forms, registry]]
  Registry: !Not [!Equals [!Ref Forms, custom]]
  AllClusters: !Equals [!Select [0, !Ref Clusters], "*"]
  PassRoles: !Not [!Equals [!Select [0, !Ref PassableRoleArns], ""]]
  WriteListeners: !Not [!Equals [!Select [0, !Ref LoadBalancerNames], ""]]
  UseUserPools: !Not [!Equals [!Select [0, !Ref UserPoolArns], ""]]
  RegisterTaskDefinitions: !Equals [!Ref AllowRegisterTaskDefinition, "true"]
  DeregisterTaskDefinitions: !Equals [!Ref AllowDeregisterTaskDefinition, "true"]
  Bounded: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  # Path is create-only, so the default stays unwritten: spelling it out could replace an installed role.
  OwnPath: !Not [!Equals [!Ref RolePath, /]]
  EncryptLogs: !Not [!Equals [!Ref LogKmsKeyArn, ""]]

Resources:
  # What the handler may do in either form.
  #
  # Lists of names become lists of ARNs by Join and Split. Join's delimiter has to be a literal, so
  # those ARNs have wildcards for partition, Region and account. A condition pins the Region, and
  # neither ECS nor CodeDeploy takes calls on another account's resources.
  HandlerPolicy:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: manage-services
      Roles:
        - !If [Custom, !Ref FunctionRole, !Ref AWS::NoValue]
        - !If [Registry, !Ref TypeRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Services
            Effect: Allow
            Action:
              - ecs:CreateService
              - ecs:DeleteService
              - ecs:DescribeServiceDeployments
              - ecs:DescribeServiceRevisions
              - ecs:DescribeServices
              - ecs:ListServiceDeployments
              - ecs:StopServiceDeployment
              - ecs:TagResource
              - ecs:UntagResource
              - ecs:UpdateService
            Resource: !If
              - AllClusters
              # Also matches the old ARN format, which names no cluster.
              - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/*
              - !Split
                - ","
                - !Sub
                  - arn:*:ecs:*:*:service/${Names}/*
                  - Names: !Join ["/*,arn:*:ecs:*:*:service/", !Ref Clusters]
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
          - Sid: ServiceDeployments
            Effect: Allow
            Action:
              - ecs:DescribeServiceDeployments
              - ecs:StopServiceDeployment
            Resource: !Split
              - ","
              - !Sub
                - arn:*:ecs:*:*:service-deployment/${Names}/*
                - Names: !Join ["/*,arn:*:ecs:*:*:service-deployment/", !Ref Clusters]
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
          - Sid: ServiceRevisions
            Effect: Allow
            Action: ecs:DescribeServiceRevisions
            Resource: !Split
              - ","
              - !Sub
                - arn:*:ecs:*:*:service-revision/${Names}/*
                - Names: !Join ["/*,arn:*:ecs:*:*:service-revision/", !Ref Clusters]
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
          # ListTasks is authorized against container instances, which Fargate has none of.
          - Sid: Tasks
            Effect: Allow
            Action:
              - ecs:DescribeTasks
              - ecs:ListTasks
            Resource: "*"
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
              ArnLike:
                ecs:cluster: !Split
                  - ","
                  - !Sub
                    - arn:*:ecs:*:*:cluster/${Names}
                    - Names: !Join [",arn:*:ecs:*:*:cluster/", !Ref Clusters]
          - Sid: DeploymentGroups
            Effect: Allow
            Action:
              - codedeploy:CreateDeployment
              - codedeploy:GetDeployment
              - codedeploy:GetDeploymentGroup
              - codedeploy:ListDeployments
            Resource: !Split
              - ","
              - !Sub
                - arn:*:codedeploy:*:*:deploymentgroup:${Names}/*
                - Names: !Join ["/*,arn:*:codedeploy:*:*:deploymentgroup:", !Ref CodeDeployApplications]
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
          # The handler calls neither, but CreateDeployment checks both.
          - Sid: ApplicationRevisions
            Effect: Allow
            Action:
              - codedeploy:GetApplicationRevision
              - codedeploy:RegisterApplicationRevision
            Resource: !Split
              - ","
              - !Sub
                - arn:*:codedeploy:*:*:application:${Names}
                - Names: !Join [",arn:*:codedeploy:*:*:application:", !Ref CodeDeployApplications]
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
          # Read-only, and not narrowed: the search for a service's group reads applications in
          # batches, and one denied name would fail its whole batch.
          - Sid: FindDeploymentGroup
            Effect: Allow
            Action:
              - codedeploy:BatchGetApplications
              - codedeploy:BatchGetDeploymentGroups
              - codedeploy:GetDeploymentConfig
              - codedeploy:ListDeploymentGroups
            Resource:
              - !Sub arn:${AWS::Partition}:codedeploy:${AWS::Region}:${AWS::AccountId}:application:*
              - !Sub arn:${AWS::Partition}:codedeploy:${AWS::Region}:${AWS::AccountId}:deploymentconfig:*
              - !Sub arn:${AWS::Partition}:codedeploy:${AWS::Region}:${AWS::AccountId}:deploymentgroup:*
          - Sid: ActionsThatTakeNoResource
            Effect: Allow
            Action:
              - codedeploy:ContinueDeployment
              - codedeploy:GetDeploymentTarget
              - codedeploy:ListApplications
              - codedeploy:StopDeployment
              - ecs:DescribeTaskDefinition
              - ecs:ListClusters
              - elasticloadbalancing:DescribeListeners
              - elasticloadbalancing:DescribeRules
            Resource: "*"
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
          # Pre-flight. None of these gives a secret's value or an image's layers. A task definition may name
          # another Region's or account's, and an answer that is denied only skips the check.
          - Sid: Preflight
            Effect: Allow
            Action:
              - ecr:BatchGetImage
              - ecr:DescribeImages
              - ecr:DescribePullThroughCacheRules
              - logs:DescribeLogStreams
              - secretsmanager:DescribeSecret
              - ssm:DescribeParameters
            Resource: "*"
          # Asked by a service's ARN, so no stack can be named.
          - Sid: FindOwningStack
            Effect: Allow
            Action: cloudformation:DescribeStackResources
            Resource: "*"
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
          # A custom resource's event carries neither the stack's tags nor that it is rolling back, and a registry
          # type's does not say that it is an import. Adoption reads a native resource's DeletionPolicy.
          - Sid: ReadStacks
            Effect: Allow
            Action:
              - cloudformation:DescribeChangeSet
              - cloudformation:DescribeStacks
              - cloudformation:GetTemplate
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
          - !If
            - PassRoles
            - Sid: PassRolesToEcs
              Effect: Allow
              Action: iam:PassRole
              Resource: !Ref PassableRoleArns
              Condition:
                StringEquals:
                  iam:PassedToService: [ecs.amazonaws.com, ecs-tasks.amazonaws.com]
            - !Ref AWS::NoValue
          - !If
            - RegisterTaskDefinitions
            - Sid: RegisterCopies
              Effect: Allow
              Action: ecs:RegisterTaskDefinition
              Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/*
            - !Ref AWS::NoValue
          - !If
            - RegisterTaskDefinitions
            - Sid: TagCopies
              Effect: Allow
              Action: ecs:TagResource
              Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/*
              Condition:
                StringEquals: {ecs:CreateAction: RegisterTaskDefinition}
            - !Ref AWS::NoValue
          - !If
            - RegisterTaskDefinitions
            - Sid: FindCopies
              Effect: Allow
              Action: ecs:ListTaskDefinitions
              Resource: "*"
              Condition:
                StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
            - !Ref AWS::NoValue
          - !If
            - DeregisterTaskDefinitions
            - Sid: RetireFailedCopies
              Effect: Allow
              Action: ecs:DeregisterTaskDefinition
              Resource: "*"
              Condition:
                StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
            - !Ref AWS::NoValue

  # What AWS's own policy for writers of encrypted logs has (CloudWatchLogsAPIKeyAccess).
  LogKeyPolicy:
    Type: AWS::IAM::Policy
    Condition: EncryptLogs
    Properties:
      PolicyName: encrypt-logs
      Roles:
        - !If [Custom, !Ref FunctionRole, !Ref AWS::NoValue]
        - !If [Registry, !Ref TypeLogRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ThroughLogs
            Effect: Allow
            Action:
              - kms:Decrypt
              - kms:DescribeKey
              - kms:GenerateDataKey
            Resource: !Ref LogKmsKeyArn
            Condition:
              StringLike: {kms:ViaService: !Sub "logs.${AWS::Region}.*"}

  # The custom resource. Its ServiceToken is the function's unqualified ARN, which outlives upgrades.
  Function:
    Type: AWS::Lambda::Function
    Condition: Custom
    DependsOn: HandlerPolicy
    Properties:
      FunctionName: !Ref FunctionName
      Description: Serves Custom::EcsService
      Code: dist/handler.zip
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [x86_64]
      MemorySize: 128
      Timeout: 900
      Role: !GetAtt FunctionRole.Arn
      LoggingConfig:
        LogGroup: !Ref FunctionLogs

  # No failure destination: events hold CloudFormation's presigned response URL.
  FunctionEventInvokeConfig:
    Type: AWS::Lambda::EventInvokeConfig
    Condition: Custom
    Properties:
      FunctionName: !Ref Function
      Qualifier: $LATEST
      MaximumRetryAttempts: 2
      MaximumEventAgeInSeconds: 3600

  FunctionLogs:
    Type: AWS::Logs::LogGroup
    Condition: Custom
    Properties:
      LogGroupName: !Sub /aws/lambda/${FunctionName}
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [EncryptLogs, !Ref LogKmsKeyArn, !Ref AWS::NoValue]

  FunctionRole:
    Type: AWS::IAM::Role
    Condition: Custom
    Properties:
      Path: !If [OwnPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [Bounded, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: custom-resource
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt FunctionLogs.Arn
              # HandlerPolicy has this too, but an upgrade from the first release updates it after this role.
              - Sid: ReadStacks
                Effect: Allow
                Action: cloudformation:DescribeStacks
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
              # A wait that outlasts one invocation is handed to the next.
              - Sid: InvokeItself
                Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${FunctionName}
              # Listeners and rules have no registry type, so only this role reaches them.
              - Sid: ReadListeners
                Effect: Allow
                Action:
                  - elasticloadbalancing:DescribeListenerAttributes
                  - elasticloadbalancing:DescribeTags
                Resource: "*"
                Condition:
                  StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
              # Apart from the other writes, so that a load balancer's own tags stay out of reach.
              - !If
                - WriteListeners
                - Sid: CreateListeners
                  Effect: Allow
                  Action: elasticloadbalancing:CreateListener
                  Resource: !Split
                    - ","
                    - !Join
                      - ","
                      - - !Sub
                          - arn:*:elasticloadbalancing:*:*:loadbalancer/app/${Names}/*
                          - Names: !Join ["/*,arn:*:elasticloadbalancing:*:*:loadbalancer/app/", !Ref LoadBalancerNames]
                        - !Sub
                          - arn:*:elasticloadbalancing:*:*:loadbalancer/net/${Names}/*
                          - Names: !Join ["/*,arn:*:elasticloadbalancing:*:*:loadbalancer/net/", !Ref LoadBalancerNames]
                  Condition:
                    StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
                - !Ref AWS::NoValue
              - !If
                - WriteListeners
                - Sid: ListenersAndRules
                  Effect: Allow
                  Action:
                    - elasticloadbalancing:AddTags
                    - elasticloadbalancing:CreateRule
                    - elasticloadbalancing:DeleteListener
                    - elasticloadbalancing:DeleteRule
                    - elasticloadbalancing:ModifyListener
                    - elasticloadbalancing:ModifyListenerAttributes
                    - elasticloadbalancing:ModifyRule
                    - elasticloadbalancing:RemoveTags
                    - elasticloadbalancing:SetRulePriorities
                  Resource: !Split
                    - ","
                    - !Join
                      - ","
                      - - !Sub
                          - arn:*:elasticloadbalancing:*:*:listener/app/${Names}/*
                          - Names: !Join ["/*,arn:*:elasticloadbalancing:*:*:listener/app/", !Ref LoadBalancerNames]
                        - !Sub
                          - arn:*:elasticloadbalancing:*:*:listener/net/${Names}/*
                          - Names: !Join ["/*,arn:*:elasticloadbalancing:*:*:listener/net/", !Ref LoadBalancerNames]
                        - !Sub
                          - arn:*:elasticloadbalancing:*:*:listener-rule/app/${Names}/*
                          - Names: !Join ["/*,arn:*:elasticloadbalancing:*:*:listener-rule/app/", !Ref LoadBalancerNames]
                        - !Sub
                          - arn:*:elasticloadbalancing:*:*:listener-rule/net/${Names}/*
                          - Names: !Join ["/*,arn:*:elasticloadbalancing:*:*:listener-rule/net/", !Ref LoadBalancerNames]
                  Condition:
                    StringEquals: {aws:RequestedRegion: !Ref AWS::Region}
                - !Ref AWS::NoValue
              # The handler never calls this, but the native types list it for their creates and updates.
              - !If
                - UseUserPools
                - Sid: AuthenticateWithCognito
                  Effect: Allow
                  Action: cognito-idp:DescribeUserPoolClient
                  Resource: !Ref UserPoolArns
                - !Ref AWS::NoValue

  # The registry type. Each new package is a new version.
  TypeVersion:
    Type: AWS::CloudFormation::ResourceVersion
    Condition: Registry
    DependsOn: HandlerPolicy
    # An operation that began before an upgrade may still be calling the old version.
    UpdateReplacePolicy: Retain
    DeletionPolicy: Delete
    Properties:
      TypeName: Delta::ECS::Service
      SchemaHandlerPackage: dist/delta-ecs-service.zip
      ExecutionRoleArn: !GetAtt TypeRole.Arn
      LoggingConfig:
        LogGroupName: !Ref TypeLogs
        LogRoleArn: !GetAtt TypeLogRole.Arn

  TypeDefaultVersion:
    Type: AWS::CloudFormation::ResourceDefaultVersion
    Condition: Registry
    Properties:
      TypeVersionArn: !Ref TypeVersion

  TypeLogs:
    Type: AWS::Logs::LogGroup
    Condition: Registry
    Properties:
      LogGroupName: !Sub ${AWS::StackName}-registry
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [EncryptLogs, !Ref LogKmsKeyArn, !Ref AWS::NoValue]

  TypeRole:
    Type: AWS::IAM::Role
    Condition: Registry
    Properties:
      MaxSessionDuration: 43200
      Path: !If [OwnPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [Bounded, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: resources.cloudformation.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
              StringLike:
                aws:SourceArn: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:type/resource/Delta-ECS-Service/*
      Policies:
        - PolicyName: registry-type
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: List
                Effect: Allow
                Action: ecs:ListServices
                Resource: "*"
                Condition:
                  StringEquals: {aws:RequestedRegion: !Ref AWS::Region}

  TypeLogRole:
    Type: AWS::IAM::Role
    Condition: Registry
    Properties:
      MaxSessionDuration: 43200
      Path: !If [OwnPath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [Bounded, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A source condition here stops log delivery: aws-cloudformation/cloudformation-cli#988.
          - Effect: Allow
            Principal: {Service: resources.cloudformation.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: registry-logs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogGroup
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt TypeLogs.Arn

Outputs:
  ServiceToken:
    Description: The ServiceToken of every Custom::EcsService, Custom::EcsListener and Custom::EcsListenerRule.
    Condition: Custom
    Value: !GetAtt Function.Arn
    Export:
      Name: !Ref ServiceTokenExportName
  TypeVersionArn:
    Description: The default version of Delta::ECS::Service.
    Condition: Registry
    Value: !Ref TypeVersion
  Version:
    Description: The release that is installed.
    Value: 0.1.0
