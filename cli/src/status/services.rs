//! The services that `status` is asked about.

use super::Options;
use crate::account::resources_of;
use crate::template::nested::STACK_TYPE;
use anyhow::{Context, Result, anyhow, ensure};
use ecs_delta_core::observe::Place;
use ecs_delta_handler::arn::{ServiceArn, name_of};
use ecs_delta_handler::aws::Aws;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::observe;

pub async fn chosen(aws: &Aws, options: &Options) -> Result<Vec<Place>> {
    let Some(name) = &options.stack else {
        let (cluster, service) = options.cluster.as_ref().zip(options.service.as_ref()).context("give --stack")?;
        return Ok(vec![Place::new(cluster, name_of(service))]);
    };
    let places = of_stack(aws, name).await.with_context(|| format!("cannot read the stack {name}"))?;
    ensure!(!places.is_empty(), "the stack {name} has no ECS service");
    Ok(places)
}

/// A service is known by its physical id, whatever its resource's type.
async fn of_stack(aws: &Aws, name: &str) -> Result<Vec<Place>> {
    let (mut stacks, mut places) = (vec![name.to_owned()], Vec::new());
    while let Some(stack) = stacks.pop() {
        for resource in resources_of(aws, &stack).await? {
            let id = resource["PhysicalResourceId"].text();
            if resource["ResourceType"] == STACK_TYPE {
                stacks.push(id.into());
            } else if let Some(arn) = ServiceArn::parse(id) {
                let cluster = match arn.cluster {
                    Some(cluster) => Some(cluster.into()),
                    None => observe::cluster_of(aws, id).await?.map_err(|failure| anyhow!("{failure}"))?,
                };
                let place = Place::new(&cluster.with_context(|| format!("no cluster has the service {id}"))?, arn.name);
                places.extend((!places.contains(&place)).then_some(place));
            }
        }
    }
    Ok(places)
}
