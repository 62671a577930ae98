// Moves a listener or a rule to the type that leaves its live weights alone.
import type { CfnResource } from 'aws-cdk-lib';
import { addServiceToken, setType } from './convert';
import { errorAt } from './errors';
import { grantRoute } from './handler/grants';
import { migrateRoute } from './migrate';
import type { Migration, ServiceOptions } from './options';
import { propertyLayers } from './resource';
import { actionsProperty, LISTENER } from './routes';

/** The options that bear on a listener or a rule. */
export interface RouteOptions extends Pick<ServiceOptions, 'handler' | 'serviceToken'> {
  readonly listenerMigration: Migration;
}

export function routeOptions({ handler, serviceToken, migration, listenerMigration }: ServiceOptions): RouteOptions {
  return { handler, serviceToken, listenerMigration: listenerMigration ?? migration ?? 'none' };
}

export function protect(route: CfnResource, options: RouteOptions): void {
  // At every step, so that nobody starts a migration that cannot end.
  refuseSecretReference(route);
  if (options.listenerMigration !== 'retain') {
    const type = route.cfnResourceType === LISTENER ? 'Custom::EcsListener' : 'Custom::EcsListenerRule';
    setType(route, type, 'Remove the override, or leave it alone with EcsDelta.configure(listener, { exclude: true })');
    addServiceToken(route, options);
    if (options.handler) grantRoute(options.handler, route);
  }
  migrateRoute(route, options.listenerMigration);
}

function refuseSecretReference(route: CfnResource): void {
  const layers = [actionsProperty(route), 'Conditions', 'Transforms'].map((name) => propertyLayers(route, name));
  if (/\{\{resolve:(secretsmanager|ssm-secure):/.test(JSON.stringify(route.stack.resolve(layers)))) {
    throw errorAt(
      route,
      'its actions or conditions refer to a secret, which CloudFormation does not resolve for a custom resource. ' +
        'Pass it as a NoEcho parameter, or keep it native with EcsDelta.configure(listener, { exclude: true })',
    );
  }
}
