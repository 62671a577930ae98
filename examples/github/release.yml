# Releases an image to the service of examples/shared. Copy it to .github/workflows/, and set the repository's
# variables AWS_REGION, RELEASE_ROLE_ARN, CLUSTER and SERVICE. The role must trust GitHub's OIDC provider, and needs
# the ECS and IAM statements of examples/codepipeline.
name: Release

on:
  workflow_dispatch:
    inputs:
      image:
        description: An image that has been pushed, such as nginx:1.29
        required: true

permissions: {}

concurrency:
  group: release

jobs:
  release:
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    defaults:
      run:
        shell: bash
    env:
      CLUSTER: ${{ vars.CLUSTER }}
      SERVICE: ${{ vars.SERVICE }}
    steps:
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          aws-region: ${{ vars.AWS_REGION }}
          role-to-assume: ${{ vars.RELEASE_ROLE_ARN }}

      # Build and push before this step: a stack update between here and the deployment would be undone.
      # The wait lets a stack's deployment succeed or roll back first. Nobody may register a tag that begins aws:.
      - name: Fetch the service's revision
        run: |
          aws ecs wait services-stable --cluster "$CLUSTER" --services "$SERVICE"
          revision=$(aws ecs describe-services --cluster "$CLUSTER" --services "$SERVICE" \
            --query 'services[0].taskDefinition' --output text)
          aws ecs describe-task-definition --task-definition "$revision" --include TAGS --output json |
            jq '.taskDefinition + {tags: [.tags[]? | select(.key | test("^(aws|ecs-delta):") | not)]}' >live.json

      - id: render
        uses: aws-actions/amazon-ecs-render-task-definition@v1
        with:
          task-definition: live.json
          container-name: app
          image: ${{ inputs.image }}
          environment-variables: GIT_HASH=${{ github.sha }}

      - uses: aws-actions/amazon-ecs-deploy-task-definition@v2
        with:
          task-definition: ${{ steps.render.outputs.task-definition }}
          cluster: ${{ env.CLUSTER }}
          service: ${{ env.SERVICE }}
          wait-for-service-stability: true
