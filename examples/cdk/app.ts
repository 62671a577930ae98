import { App, Aspects } from 'aws-cdk-lib';
import { EcsDelta, EcsDeltaHandler, type Form } from 'ecs-delta-cdk';
import { ShopStack } from './shop-stack';

const app = new App();
const image = (app.node.tryGetContext('image') as string | undefined) ?? 'nginx:1.28';
const form = app.node.tryGetContext('form') as Form | undefined;
const bundled: unknown = app.node.tryGetContext('handler');
if (bundled !== undefined && bundled !== 'bundled') throw new Error('The only choice is -c handler=bundled');

const stack = new ShopStack(app, 'EcsDeltaShop', { image });
const handler = bundled ? EcsDeltaHandler.of(stack) : undefined;
Aspects.of(stack).add(new EcsDelta({ handler, form, taskDefinitionOwner: 'stack', protectListeners: true }));
