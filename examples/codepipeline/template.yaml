AWSTemplateFormatVersion: "2010-09-09"
Description: Releases images to the service of examples/shared with CodePipeline's ECS action.

# The outputs of the service's stack.
Parameters:
  ClusterName:
    Type: String
  ServiceName:
    Type: String
  ExecutionRoleArn:
    Type: String

Resources:
  Pipeline:
    Type: AWS::CodePipeline::Pipeline
    Properties:
      PipelineType: V2
      RoleArn: !GetAtt PipelineRole.Arn
      ArtifactStore: {Type: S3, Location: !Ref Bucket}
      Stages:
        # Stands in for your source and build stages, whose output is imagedefinitions.json.
        - Name: Source
          Actions:
            - Name: Images
              ActionTypeId: {Category: Source, Owner: AWS, Provider: S3, Version: "1"}
              Configuration:
                S3Bucket: !Ref Bucket
                S3ObjectKey: release.zip
                PollForSourceChanges: false
              OutputArtifacts: [{Name: Images}]
        # Copies the service's current revision, with the new images.
        - Name: Release
          Actions:
            - Name: Deploy
              ActionTypeId: {Category: Deploy, Owner: AWS, Provider: ECS, Version: "1"}
              Configuration:
                ClusterName: !Ref ClusterName
                ServiceName: !Ref ServiceName
                FileName: imagedefinitions.json
              InputArtifacts: [{Name: Images}]

  Bucket:
    Type: AWS::S3::Bucket
    # CloudFormation cannot delete a bucket that holds artifacts.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      VersioningConfiguration: {Status: Enabled}

  PipelineRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: codepipeline.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: release
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Artifacts
                Effect: Allow
                Action:
                  - s3:GetBucketAcl
                  - s3:GetBucketLocation
                  - s3:GetBucketVersioning
                  - s3:GetObject
                  - s3:GetObjectVersion
                  - s3:PutObject
                  - s3:PutObjectAcl
                Resource:
                  - !GetAtt Bucket.Arn
                  - !Sub ${Bucket.Arn}/*
              - Sid: Service
                Effect: Allow
                Action:
                  - ecs:DescribeServices
                  - ecs:UpdateService
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/${ClusterName}/${ServiceName}
              - Sid: Revisions
                Effect: Allow
                Action:
                  - ecs:DescribeTaskDefinition
                  - ecs:RegisterTaskDefinition
                Resource: "*"
              - Sid: TagNewRevisions
                Effect: Allow
                Action: ecs:TagResource
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/*
                Condition:
                  StringEquals: {ecs:CreateAction: RegisterTaskDefinition}
              # Add the task role, if the task definition has one.
              - Sid: Roles
                Effect: Allow
                Action: iam:PassRole
                Resource: !Ref ExecutionRoleArn
                Condition:
                  StringEquals:
                    iam:PassedToService: [ecs.amazonaws.com, ecs-tasks.amazonaws.com]

Outputs:
  Bucket:
    Value: !Ref Bucket
  Pipeline:
    Value: !Ref Pipeline
